//! From the content blocks of a prompt to one input.

use anyhow::{Context as _, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::rpc::{self, RpcError, RpcErrorCode};
use crate::agent::UserInput;
use crate::conversation::{Context, Image};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum PromptBlock {
    Text { text: String },
    Image { data: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

pub fn read(blocks: &Value) -> Result<UserInput, RpcError> {
    assemble(rpc::parse(blocks)?)
        .map_err(|error| RpcErrorCode::InvalidParams.because(format!("{error:#}")))
}

fn assemble(blocks: Vec<PromptBlock>) -> Result<UserInput> {
    let (mut input, mut attached) = (UserInput::default(), String::new());
    for block in blocks {
        match block {
            PromptBlock::Text { text } => append(&mut input.text, &text),
            PromptBlock::Image { data } => input.images.push(image(&data)?),
            PromptBlock::ResourceLink { uri } => append(&mut input.text, &mention(&uri)),
            PromptBlock::Resource { resource: Resource { uri, text, blob } } => {
                append(&mut input.text, &format!("<{uri}>"));
                match (text, blob) {
                    (Some(text), _) => {
                        attached.push_str("\n\n");
                        attached.push_str(&Context::new(format!("attached {uri}"), text).fenced());
                    }
                    (None, Some(blob)) => input.images.push(image(&blob).with_context(|| {
                        format!("cannot attach {uri}: only text and images can be embedded")
                    })?),
                    (None, None) => bail!("cannot attach {uri}: it has no text or blob"),
                }
            }
        }
    }
    // What is embedded was not typed, so no command or mention in it counts.
    if !attached.is_empty() {
        ensure!(input.shell_command().is_none(), "a file cannot be attached to a `!` command");
        input.typed = Some(input.text.clone());
        input.text.push_str(&attached);
    }
    Ok(input)
}

fn append(text: &mut String, piece: &str) {
    let is_solid = |c: char| !c.is_whitespace();
    if text.ends_with(is_solid) && piece.starts_with(is_solid) {
        text.push(' ');
    }
    text.push_str(piece);
}

/// A linked file is read as `@path` is, under the session's rules.
fn mention(uri: &str) -> String {
    let file = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    let path = file.as_ref().and_then(|url| url.to_file_path().ok());
    let Some(path) = path else { return format!("<{uri}>") };
    let lines = file.as_ref().and_then(Url::fragment).map(|lines| format!("#{lines}"));
    format!("@\"{}\"{}", path.display(), lines.unwrap_or_default())
}

fn image(base64: &str) -> Result<Image> {
    Image::from_bytes(&STANDARD.decode(base64).context("an image's data is not base64")?)
}
