//! A checkout's files for an ACP agent. The protocol has no way to ask whether the user trusts them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Config, TrustItem};
use crate::spec::{KNOWN_ENGINES, Settings, tree};

/// It runs a checkout's plugins unasked, and a script may start it under any name.
const KNOWN_AGENT: &str = "opencode";

impl Config {
    /// Those for each ACP agent that any profile or declaration names.
    pub fn agent_files(&self) -> Vec<TrustItem> {
        let layers = self.sources.iter().map(|source| &source.layer.values);
        let engines = layers.flat_map(|values| tree::entries(values.get("engines")));
        self.files_for(engines.map(|(name, engine)| (name.as_str(), engine["command"].as_str())))
    }

    pub(super) fn untrusted_agent_file(&self, settings: &Settings) -> Option<PathBuf> {
        let name = settings.other_engine()?;
        let items = self.files_for([(name, settings.engines.get(name)?.command.as_deref())]);
        items.into_iter().find(|item| !self.is_trusted(item)).map(|item| item.file)
    }

    /// Agents name their files after themselves. They also rewrite them, so a yes is for the name.
    fn files_for<'a>(
        &self,
        engines: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Vec<TrustItem> {
        let mut agents = BTreeSet::new();
        for (name, command) in engines.into_iter().filter(|it| !KNOWN_ENGINES.contains(&it.0)) {
            let program = command.and_then(|it| Path::new(it).file_stem()?.to_str());
            // An adapter is named as `codex-acp` is.
            let agent = program.unwrap_or(name).split('-').next().filter(|it| !it.is_empty());
            agents.extend(agent.into_iter().chain([KNOWN_AGENT]));
        }
        let names =
            |agent| [format!(".{agent}"), format!("{agent}.json"), format!("{agent}.jsonc")];
        let (paths, mut items) = (&self.paths, Vec::new());
        for name in agents.into_iter().flat_map(names) {
            let folders = paths.upwards(&paths.cwd).filter(|folder| *folder != paths.home);
            for file in folders.map(|folder| folder.join(&name)).filter(|file| file.exists()) {
                let inside = file.strip_prefix(&paths.project.root).unwrap_or(&file);
                let content = format!("all that {} holds, now and later", inside.display());
                items.push(TrustItem { file, kind: "ACP agent's settings".into(), content });
            }
        }
        items
    }
}
