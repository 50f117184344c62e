//! From the content blocks of a prompt to one input.

use agent_client_protocol_schema::v1::{
    self as acp, ContentBlock, EmbeddedResourceResource, ErrorCode,
};
use anyhow::{Context as _, Result, bail, ensure};
use url::Url;

use super::rpc::{self, RpcError};
use crate::conversation::{Context, Image};
use crate::protocol::UserInput;

pub fn read(request: acp::PromptRequest) -> Result<UserInput, RpcError> {
    assemble(request.prompt).map_err(|why| rpc::error(ErrorCode::InvalidParams, format!("{why:#}")))
}

fn assemble(blocks: Vec<ContentBlock>) -> Result<UserInput> {
    let (mut input, mut attached) = (UserInput::default(), String::new());
    for block in blocks {
        match block {
            ContentBlock::Text(block) => append(&mut input.text, &block.text),
            ContentBlock::Image(block) => input.images.push(Image::from_base64(&block.data)?),
            ContentBlock::ResourceLink(link) => append(&mut input.text, &mention(&link.uri)),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    append(&mut input.text, &format!("<{}>", file.uri));
                    let context = Context::new(format!("attached {}", file.uri), file.text);
                    attached.extend(["\n\n", &context.fenced()]);
                }
                EmbeddedResourceResource::BlobResourceContents(file) => {
                    append(&mut input.text, &format!("<{}>", file.uri));
                    input.images.push(Image::from_base64(&file.blob).with_context(|| {
                        format!("cannot attach {}: only text and images can be embedded", file.uri)
                    })?);
                }
                _ => bail!("only text and images can be embedded"),
            },
            _ => bail!("a prompt can hold only text, images and files"),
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
