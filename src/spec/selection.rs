//! Matching names against the lists of patterns in the settings, in which `*` stands for any text.

use super::{ClaudeCodeSettings, LayerName, McpServer, Selection};

impl Selection {
    pub fn keeps(&self, name: &str) -> bool {
        let matches_pattern =
            |pattern: &String| matches_pattern(&pattern.to_lowercase(), &name.to_lowercase());
        self.0.as_ref().is_none_or(|kept| kept.iter().any(matches_pattern))
    }
}

impl ClaudeCodeSettings {
    pub fn denies(&self, server: &McpServer) -> bool {
        let words: Vec<_> = server.command.iter().chain(&server.args).map(String::as_str).collect();
        let address = server.http_url.as_ref().or(server.url.as_ref());
        let bare = address.and_then(|it| it.split(['?', '#']).next());
        let denied = Selection(Some(self.denied_servers.clone()));
        let names = [Some(&*words.join(" ")), address.map(String::as_str), bare]
            .map(|it| it.map(String::from));
        names.iter().flatten().any(|name| !name.is_empty() && denied.keeps(name))
    }

    /// Whether `sources` keeps the files of this layer.
    pub fn keeps(&self, layer: LayerName) -> bool {
        self.sources.keeps(&format!("{layer:?}"))
    }
}

fn matches_pattern(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    let after = |text, part| Some(str::split_once(text, part)?.1);
    between.and_then(|text| middle.split('*').try_fold(text, after)).is_some()
}
