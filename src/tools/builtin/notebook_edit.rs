//! NotebookEdit: one cell of a Jupyter notebook. The rest of the JSON is not written again.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::change::{ChangeInput, ProposedContent};
use super::document::Document;
use super::input::{define, object};
use super::notebook::cell_id;
use crate::conversation::ToolDefinition;
use crate::text;

#[derive(Deserialize)]
pub struct NotebookEdit {
    notebook_path: String,
    cell_id: Option<String>,
    new_source: Option<String>,
    cell_type: Option<CellType>,
    edit_mode: Option<EditMode>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CellType {
    Code,
    Markdown,
    Raw,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum EditMode {
    Replace,
    Insert,
    Delete,
}

impl ChangeInput for NotebookEdit {
    const NAME: &'static str = "NotebookEdit";
    const IS_DEFERRED: bool = true;

    fn definition() -> ToolDefinition {
        let properties = json!({
            "notebook_path": {"type": "string"},
            "cell_id": {"type": "string", "description": "As Read shows it"},
            "new_source": {"type": "string", "description": "The cell's whole new text"},
            "cell_type": {"type": "string", "enum": ["code", "markdown", "raw"]},
            "edit_mode": {"type": "string", "enum": ["replace", "insert", "delete"]},
        });
        define(
            Self::NAME,
            "Replace (the default), insert or delete one cell of a Jupyter notebook (.ipynb). \
             insert adds a cell after cell_id, or at the top without one. Replacing code clears \
             its outputs.",
            object(&["notebook_path"], properties),
        )
    }

    fn path(&self) -> &str {
        &self.notebook_path
    }

    fn create(&self) -> Option<ProposedContent> {
        None
    }

    fn apply(&self, old: &Document) -> Result<ProposedContent> {
        let notebook = Notebook::parse(&old.text).context("It is not a valid Jupyter notebook")?;
        let id = self.cell_id.as_deref().filter(|id| !id.is_empty());
        let index = id.map(|id| notebook.find(id)).transpose()?;
        let mode = self.edit_mode.unwrap_or(EditMode::Replace);
        let source = || self.new_source.as_deref().context("new_source is missing.");
        let id = id.unwrap_or_default();
        let (changes, summary) = match (mode, index) {
            (EditMode::Insert, _) => {
                let (change, id) = notebook.insert(index, source()?, self.cell_type)?;
                (vec![change], format!("inserted cell {id}"))
            }
            (_, None) => bail!("cell_id is missing."),
            (EditMode::Delete, Some(index)) => {
                (vec![(notebook.with_comma(index), String::new())], format!("deleted cell {id}"))
            }
            (EditMode::Replace, Some(index)) => {
                (notebook.replace(index, source()?, self.cell_type)?, format!("replaced cell {id}"))
            }
        };
        let new = old.splice(changes.iter().map(|(range, text)| (range.clone(), text.as_str())))?;
        let hook_response = json!({
            "notebook_path": self.notebook_path,
            "new_source": self.new_source,
            "cell_id": self.cell_id,
            "cell_type": self.cell_type,
            "edit_mode": mode,
        });
        Ok(ProposedContent { new, summary, hook_response })
    }
}

type Splice = (Range<usize>, String);

struct Notebook<'a> {
    text: &'a str,
    list: &'a RawValue,
    cells: Vec<(Range<usize>, Value)>,
    has_ids: bool,
}

impl<'a> Notebook<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        #[derive(Deserialize)]
        struct NotebookTop<'a> {
            #[serde(borrow)]
            cells: &'a RawValue,
            #[serde(default)]
            nbformat_minor: u32,
        }
        let top: NotebookTop = serde_json::from_str(text)?;
        let mut cells = Vec::new();
        for cell in serde_json::from_str::<Vec<&RawValue>>(top.cells.get())? {
            cells.push((span(text, cell), Value::Object(serde_json::from_str(cell.get())?)));
        }
        Ok(Self { text, list: top.cells, cells, has_ids: top.nbformat_minor >= 5 })
    }

    fn find(&self, id: &str) -> Result<usize> {
        let ids: Vec<_> =
            self.cells.iter().enumerate().map(|(index, (_, cell))| cell_id(cell, index)).collect();
        let by_position = || id.strip_prefix("cell-")?.parse().ok().filter(|&at| at < ids.len());
        ids.iter().position(|known| known == id).or_else(by_position).ok_or_else(|| {
            anyhow!("There is no cell {id}. Its cells are: {}", text::clip(&ids.join(", "), 1_000))
        })
    }

    fn replace(&self, index: usize, source: &str, kind: Option<CellType>) -> Result<Vec<Splice>> {
        let (range, old) = &self.cells[index];
        let old_kind = CellType::deserialize(&old["cell_type"]).unwrap_or(CellType::Code);
        let new = filled(old.clone(), source, kind.unwrap_or(old_kind));
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(&self.text[range.clone()])?;
        if !new.as_object().is_some_and(|new| new.keys().eq(fields.keys())) {
            return Ok(vec![(range.clone(), self.format(&new, self.margin(range.start))?)]);
        }
        let mut changes = Vec::new();
        for (key, raw) in fields.iter().filter(|(key, _)| new[key] != old[key]) {
            let range = span(self.text, raw);
            changes.push((range.clone(), self.format(&new[key], self.margin(range.start))?));
        }
        changes.sort_by_key(|(range, _)| range.start);
        Ok(changes)
    }

    /// The change, and the new cell's id.
    fn insert(
        &self,
        after: Option<usize>,
        source: &str,
        kind: Option<CellType>,
    ) -> Result<(Splice, String)> {
        let mut cell = json!({"metadata": {}});
        if self.has_ids {
            cell["id"] = json!(uuid::Uuid::new_v4().simple().to_string()[..8]);
        }
        let cell = filled(cell, source, kind.unwrap_or(CellType::Code));
        let id = cell_id(&cell, after.map_or(0, |index| index + 1));
        let Some((neighbour, _)) = self.cells.get(after.unwrap_or(0)) else {
            let list = span(self.text, self.list);
            return Ok(((list.clone(), self.format(&json!([cell]), self.margin(list.start))?), id));
        };
        let margin = self.margin(neighbour.start);
        let cell = self.format(&cell, margin)?;
        let gap = if self.indent().is_empty() { ",".into() } else { format!(",\n{margin}") };
        let change = match after {
            Some(_) => (neighbour.end..neighbour.end, gap + &cell),
            None => (neighbour.start..neighbour.start, cell + &gap),
        };
        Ok((change, id))
    }

    /// A cell, and what separates it from one neighbour.
    fn with_comma(&self, index: usize) -> Range<usize> {
        let cell = &self.cells[index].0;
        let list = span(self.text, self.list);
        match (self.cells.get(index + 1), self.cells[..index].last()) {
            (Some((next, _)), _) => cell.start..next.start,
            (None, Some((previous, _))) => previous.end..cell.end,
            (None, None) => list.start + 1..list.end - 1,
        }
    }

    /// The blanks that start the line on which `position` is.
    fn margin(&self, position: usize) -> &'a str {
        let line = &self.text[self.text[..position].rfind('\n').map_or(0, |end| end + 1)..position];
        &line[..line.len() - line.trim_start().len()]
    }

    fn indent(&self) -> &'a str {
        self.margin(span(self.text, self.list).start)
    }

    fn format(&self, value: &Value, margin: &str) -> Result<String> {
        if self.indent().is_empty() {
            return Ok(value.to_string());
        }
        let formatter = serde_json::ser::PrettyFormatter::with_indent(self.indent().as_bytes());
        let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), formatter);
        value.serialize(&mut serializer)?;
        Ok(String::from_utf8(serializer.into_inner())?.replace('\n', &format!("\n{margin}")))
    }
}

/// Where in `text` a value that was parsed from it stands.
fn span(text: &str, value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}

/// The cell with this source and the fields that its type must have, in Jupyter's order.
fn filled(mut cell: Value, source: &str, kind: CellType) -> Value {
    cell["cell_type"] = json!(kind);
    cell["source"] = source.split_inclusive('\n').collect();
    if let Some(fields) = cell.as_object_mut() {
        if kind == CellType::Code {
            fields.remove("attachments");
            fields.extend([("outputs".into(), json!([])), ("execution_count".into(), Value::Null)]);
        } else {
            fields.retain(|key, _| key != "outputs" && key != "execution_count");
        }
        fields.sort_keys();
    }
    cell
}
