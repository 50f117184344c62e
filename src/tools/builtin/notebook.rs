//! Jupyter notebooks as text for the model.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::conversation::Image;
use crate::text;

const MAX_OUTPUT_CHARACTERS: usize = 4_000;

pub struct RenderedNotebook {
    pub text: String,
    /// Each picture in Base64, after the number of the line that stands for it.
    pub pictures: Vec<(usize, String)>,
}

/// Cells in older notebooks have no id, and go by their position.
pub fn cell_id(cell: &Value, index: usize) -> String {
    cell["id"].as_str().map_or_else(|| format!("cell-{index}"), str::to_owned)
}

/// `None` if the text is not a notebook.
pub fn render(json: &str) -> Option<RenderedNotebook> {
    let notebook: Value = serde_json::from_str(json).ok()?;
    let mut lines: Vec<String> = Vec::new();
    let mut pictures = Vec::new();
    for (index, cell) in notebook["cells"].as_array()?.iter().enumerate() {
        let kind = cell["cell_type"].as_str().unwrap_or("code");
        lines.push(format!("<cell id=\"{}\" type=\"{kind}\">", cell_id(cell, index)));
        lines.extend(joined(&cell["source"]).lines().map(str::to_owned));
        for output in cell["outputs"].as_array().into_iter().flatten() {
            lines.push("<output>".into());
            let data = &output["data"];
            let mut shown = joined(&output["text"]) + &joined(&data["text/plain"]);
            if output["output_type"] == "error" {
                let _ =
                    write!(shown, "{}: {}", joined(&output["ename"]), joined(&output["evalue"]));
            }
            lines.extend(text::clip(&shown, MAX_OUTPUT_CHARACTERS).lines().map(str::to_owned));
            if let Some(picture) = data.get("image/png").or(data.get("image/jpeg")) {
                lines.push("[image]".into());
                pictures.push((lines.len(), joined(picture)));
            }
            lines.push("</output>".into());
        }
        lines.push("</cell>".into());
    }
    (!lines.is_empty()).then(|| RenderedNotebook { text: lines.join("\n"), pictures })
}

pub fn image(base64: &str) -> Option<Image> {
    let bytes = BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).ok()?;
    Image::from_bytes(&bytes).ok()
}

/// Notebooks store text as one string or as a list of lines.
fn joined(value: &Value) -> String {
    match value {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().into(),
    }
}
