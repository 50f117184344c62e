//! From a `user` line to one input.

use anyhow::{Context as _, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::conversation::{Context, Image};
use crate::protocol::UserInput;
use crate::sessions::relayed;
use crate::spec::tree;
use crate::tools::ToolContext;
use crate::tools::builtin::Pdf;

pub async fn read(line: &Value, context: &ToolContext) -> Result<UserInput> {
    let (mut texts, mut images, mut attached) = (Vec::new(), Vec::new(), Vec::new());
    for block in tree::one_or_many(&line["message"]["content"]) {
        let (source, data) = (&block["source"]["type"], block["source"]["data"].as_str());
        match (block.as_str().or(block["text"].as_str()), block["type"].as_str(), data) {
            (Some(text), ..) => texts.push(text),
            (_, Some("image"), Some(data)) => images.push(Image::from_base64(data)?),
            (_, Some("document"), Some(text)) if source == "text" => {
                attached.push(Context::new("attached document", text).fenced());
            }
            (_, Some("document"), Some(data)) => {
                let bytes = &STANDARD.decode(data).context("a document's data is not base64")?;
                let read = Pdf { bytes, shown: "the attached PDF", context }.read_whole().await?;
                attached.push(Context::new("attached document", read.text).fenced());
                images.extend(read.images);
            }
            _ => {
                bail!("a message's `content` can hold only text, and images and PDFs in base64")
            }
        }
    }
    let mut input = UserInput { images, ..texts.join("\n\n").into() };
    // Programs pass on what their own users write, so `!` runs no command.
    if line["client_composed"] == true || input.shell_command().is_some() {
        input.typed = Some(format!("\"{}\"", input.text.replace('@', "(at)")));
    }
    relayed::check_chat_message(&input)?;
    for document in attached {
        input.typed.get_or_insert_with(|| input.text.clone());
        input.text.extend(["\n\n", &document]);
    }
    Ok(input)
}
