//! All that is known of one session, without opening it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::listing::SessionSummary;
use super::local_time;
use crate::config::{Config, Paths};
use crate::conversation::Usage;
use crate::engines::own_transcripts;
use crate::extensions::instructions;
use crate::sessions::resolution::choice_of;
use crate::spec::SessionSpec;
use crate::store::{Extent, Session, Store};
use crate::{text, trace};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionDetails<'a> {
    #[serde(skip)]
    session: &'a Session,
    #[serde(flatten)]
    summary: SessionSummary<'a>,
    forks: Vec<String>,
    size: Extent,
    /// Its own layer.
    settings: Value,
    /// The main values that a resume would use.
    resolved: Vec<Setting>,
    /// Why its settings do not resolve, such as a profile that has gone.
    settings_error: Option<String>,
    context: Vec<String>,
    context_files: Vec<String>,
    usage: BTreeMap<String, Usage>,
    files: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Setting {
    key: &'static str,
    value: String,
    origin: String,
}

/// The files that belong to the session alone, whether or not they exist.
pub fn files_of(paths: &Paths, session: &Session) -> [(&'static str, PathBuf); 5] {
    [
        ("trace", trace::file_of(&paths.traces(), &session.uuid)),
        ("input history", paths.input_history(&session.uuid)),
        ("browser's draft", paths.browser_draft(&session.uuid)),
        ("hooks' transcript", paths.hook_transcript(&session.uuid)),
        ("plan", paths.plan_file(&session.uuid)),
    ]
}

pub fn inspect<'a>(
    paths: &Paths,
    config: &Config,
    store: &Store,
    session: &'a Session,
) -> Result<SessionDetails<'a>> {
    let setup = &session.setup;
    let resolved = config.resolve(&choice_of(session));
    let spec = resolved.as_ref().ok().map(|resolved| &resolved.spec);
    let files =
        files_of(paths, session).into_iter().chain(store.file().map(|file| ("store", file.into())));
    let files = files.chain(setup.worktree.clone().map(|folder| ("worktree", folder)));
    let files = files.chain(own_transcripts(setup).pop().map(|file| ("transcript", file)));
    let context_files =
        instructions::sources(paths, &spec.map(|it| it.settings.clone()).unwrap_or_default());
    Ok(SessionDetails {
        session,
        summary: session.into(),
        forks: store.forks_of(session)?,
        size: store.extent(session)?,
        settings: setup.layer.clone(),
        resolved: spec.map(main_settings).unwrap_or_default(),
        settings_error: resolved.as_ref().err().map(|error| format!("{error:#}")),
        context: spec.map(|spec| spec.settings.context.clone()).unwrap_or_default(),
        context_files: context_files.iter().map(|file| file.display().to_string()).collect(),
        usage: store.usage_of(&session.uuid)?,
        files: files
            .filter(|(_, path)| path.exists())
            .map(|(what, path)| (what, path.display().to_string()))
            .collect(),
    })
}

fn main_settings(spec: &SessionSpec) -> Vec<Setting> {
    const KEYS: [&str; 12] = [
        "model",
        "effort",
        "permissionMode",
        "sandbox.enabled",
        "outputStyle",
        "appendSystemPrompt",
        "replaceSystemPrompt",
        "tools",
        "permissions.additionalDirectories",
        "maxTurns",
        "maxCost",
        "timeLimit",
    ];
    let settings = json!(spec.settings);
    let mut main_settings = Vec::new();
    let mut add = |key, value: &str, origin: String| {
        main_settings.push(Setting { key, value: text::one_line(value, 60), origin });
    };
    for key in KEYS {
        let origin = spec.origin(key).to_string();
        match key.split('.').fold(&settings, |table, name| &table[name]) {
            Value::Null => {}
            Value::Array(items) if items.is_empty() => {}
            Value::String(value) => add(key, value, origin),
            value => add(key, &value.to_string(), origin),
        }
    }
    for rule in &spec.rules {
        let verdict = rule.verdict.name();
        add("rule", &format!("{verdict} {}", rule.text), rule.origin.to_string());
    }
    for hook in &spec.hooks {
        add("hook", &hook.command, hook.origin.to_string());
    }
    for name in spec.settings.mcp_servers.keys() {
        add("MCP server", name, spec.server_origin(name).to_string());
    }
    main_settings
}

impl SessionDetails<'_> {
    pub fn text(&self) -> String {
        let Self { session, size, .. } = self;
        let pair = |key: &str, value: String| vec![key.to_owned(), value];
        let counts = format!(
            "{}, {} of them yours; {}",
            text::count(size.messages, "message"),
            size.requests,
            text::count(size.compactions, "compaction")
        );
        let last_used =
            format!("{} ({})", local_time(session.last_used), text::age(session.last_used));
        let (own, inherited) = (text::size(size.own_bytes), text::size(size.inherited_bytes));
        let facts = [
            ("id", session.uuid.clone()),
            ("project", session.project.display().to_string()),
            ("profile", session.setup.profile.clone().unwrap_or_default()),
            ("forked from", session.parent.clone().unwrap_or_default()),
            ("forks", self.forks.join(", ")),
            ("created", local_time(session.created)),
            ("last used", last_used),
            ("running", session.running.map(|pid| format!("in process {pid}")).unwrap_or_default()),
            ("last message", session.last_request.clone()),
            ("conversation", counts),
            ("size", format!("{own} its own, {inherited} inherited")),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        let settings =
            self.resolved.iter().map(|it| vec![it.key.into(), it.value.clone(), it.origin.clone()]);
        let error_row = self.settings_error.iter().map(|error| pair("error", error.clone()));
        let texts = self.context.iter().map(|context| pair("text", text::one_line(context, 100)));
        let context = texts.chain(self.context_files.iter().map(|file| pair("file", file.clone())));
        let usage = self.usage.iter().map(|(model, usage)| {
            let tokens =
                format!("{} tokens in, {} out", usage.prompt_tokens(), usage.output_tokens);
            let requests = text::count(usage.requests as usize, "request");
            vec![model.clone(), requests, tokens, usage.shown_cost()]
        });
        let sections: [(&str, Vec<_>); 5] = [
            (&session.name, facts.map(|(key, value)| pair(key, value)).collect()),
            ("Settings", settings.chain(error_row).collect()),
            ("Context", context.collect()),
            ("Usage", usage.collect()),
            ("Files", self.files.iter().map(|(what, path)| pair(what, path.clone())).collect()),
        ];
        let section = |(title, rows): (&str, Vec<Vec<String>>)| {
            let body = if rows.is_empty() { "none".into() } else { text::table(&[], rows) };
            body.lines().fold(format!("{title}\n"), |section, line| section + "  " + line + "\n")
        };
        sections.map(section).join("\n")
    }
}
