//! What the user has answered in Claude Code's dialogs, as its files record it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{ClaudeCode, HOME_VARIABLE};
use crate::engines::translation::LaunchPlan;
use crate::engines::vendor::Vendor;
use crate::spec::Mode;

pub const FILE: &str = ".claude.json";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaudeAnswers {
    has_completed_onboarding: bool,
    bypass_permissions_mode_accepted: bool,
    /// The keys themselves are passed over.
    custom_api_key_responses: HashMap<String, Vec<IgnoredAny>>,
    projects: HashMap<PathBuf, FolderAnswers>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct FolderAnswers {
    has_trust_dialog_accepted: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct SettingsAnswers {
    skip_dangerous_mode_permission_prompt: bool,
}

impl ClaudeAnswers {
    pub fn read(plan: &LaunchPlan<'_>) -> Self {
        let moved = plan.program.folder_in(HOME_VARIABLE, &plan.paths.cwd);
        read_or_default(&moved.as_ref().unwrap_or(&plan.paths.home).join(FILE))
    }

    /// A yes for a folder above the project does not cover a checkout that was put there later.
    pub fn trusts_project(&self, plan: &LaunchPlan<'_>) -> bool {
        let project = &plan.paths.project;
        let inside = plan.paths.cwd.ancestors().take_while(|it| it.starts_with(&project.root));
        inside.chain([project.main.as_path()]).any(|folder| self.trusts(folder))
    }

    fn trusts(&self, folder: &Path) -> bool {
        self.projects.get(folder).is_some_and(|it| it.has_trust_dialog_accepted)
    }

    /// The first dialog that it opens at its start and does not report.
    pub fn first_dialog(&self, plan: &LaunchPlan<'_>) -> Option<&'static str> {
        let has_new_key = plan.program.child_env().get("ANTHROPIC_API_KEY").is_some()
            && self.custom_api_key_responses.values().all(Vec::is_empty);
        let skips_warning = |file: PathBuf| {
            read_or_default::<SettingsAnswers>(&file).skip_dangerous_mode_permission_prompt
        };
        let bypasses = plan.mode == Mode::BypassPermissions
            || plan.extra_args().any(|arg| arg == "--dangerously-skip-permissions");
        let must_warn = bypasses
            && !self.bypass_permissions_mode_accepted
            && !skips_warning(ClaudeCode.home(plan.program, plan.paths).join("settings.json"))
            && !skips_warning(plan.paths.project.root.join(".claude/settings.local.json"));
        let is_new = |folder: &PathBuf| {
            !folder.starts_with(&plan.paths.project.root)
                && !folder.ancestors().any(|above| self.trusts(above))
        };
        let has_new_folder = plan.settings().permissions.additional_directories.iter().any(is_new);
        let dialogs = [
            (!self.has_completed_onboarding, "it has not been set up, or is not logged in"),
            (has_new_key, "it asks whether to use the key in ANTHROPIC_API_KEY"),
            (must_warn, "it warns of bypassing permissions, and needs your yes once"),
            (has_new_folder, "it asks whether you trust an extra folder"),
        ];
        dialogs.into_iter().find_map(|(is_shown, dialog)| is_shown.then_some(dialog))
    }
}

fn read_or_default<T: Default + DeserializeOwned>(file: &Path) -> T {
    let text = crate::text::read(file).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}
