//! Read: a page of numbered lines, an image, a PDF or a notebook.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::input::{define, object};
use super::pdf::Pdf;
use super::{PAGE_BYTES, notebook, open, seen};
use crate::conversation::{Image, ToolDefinition};
use crate::policy::Touch;
use crate::tools::outputs::SavedOutputs;
use crate::tools::{AskPreview, Tool, ToolContext, ToolInvocation, ToolOutput, parse_input};
use crate::{files, text};

const DEFAULT_LINES: usize = 2_000;
const MAX_LINE_BYTES: usize = 2_000;
/// The words of the note that ends a line which is too long.
pub const CUT_LINE: &str = "more bytes on this line";
const MAX_NOTEBOOK_IMAGES: usize = 8;
/// Up to this size, reading costs less than handing the work to another thread.
const QUICK_BYTES: u64 = 128 << 10;

pub struct Read;

#[derive(Deserialize)]
struct ReadToolInput {
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    pages: Option<String>,
}

#[async_trait]
impl Tool for Read {
    fn name(&self) -> &str {
        "Read"
    }

    fn definition(&self) -> ToolDefinition {
        let properties = json!({
            "file_path": {"type": "string"},
            "offset": {"type": "integer", "description": "First line, from 1"},
            "limit": {"type": "integer", "description": "Number of lines"},
            "pages": {"type": "string", "description": "Of a PDF, as 3-7"},
        });
        define(
            self.name(),
            "Read up to 2000 lines (a long page numbers every fifth), an image, a PDF or a notebook.",
            object(&["file_path"], properties),
        )
    }

    fn touches(&self, input: &Value, context: &ToolContext) -> Result<Vec<Touch>> {
        let ReadToolInput { file_path, .. } = parse_input(input)?;
        let is_file = !SavedOutputs::is_name(&file_path);
        Ok(Vec::from_iter(is_file.then(|| Touch::Read(context.path(&file_path)))))
    }

    fn preview(&self, input: &Value, context: &ToolContext) -> Result<AskPreview> {
        let path = files::resolve(&context.path(&parse_input::<ReadToolInput>(input)?.file_path));
        Ok(AskPreview::Text(context.paths.shown(&path)))
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let input: ReadToolInput = parse_input(input)?;
        let path = call.context.path(&input.file_path);
        let shown = call.context.paths.shown(&path);
        let real = files::resolve(&path);
        let first = input.offset.unwrap_or(1).max(1);
        let limit = input.limit.filter(|&limit| limit > 0).unwrap_or(DEFAULT_LINES);
        let lines = first..first.saturating_add(limit);
        let (context, cancel) = (call.context.clone(), call.cancel.clone());
        let reading = ReadRequest { path: real, shown, lines, context, cancel };
        if SavedOutputs::is_name(&input.file_path) {
            let text = call.context.state.outputs().text(&input.file_path)?;
            return Ok(reading.output(reading.page(text.as_bytes())?, Some(text.lines().count())));
        }
        let opened = open::regular(&reading.path, &reading.shown)?;
        let (file, size) = opened.ok_or_else(|| open::missing(&path, call.context))?;
        let mut start = [0; 5];
        if file.read_exact_at(&mut start, 0).is_ok() && &start == b"%PDF-" {
            let (shown, context) = (&reading.shown, call.context);
            let bytes = &open::whole(file, size, shown)?;
            return Pdf { bytes, shown, context }.read(input.pages.as_deref()).await;
        }
        if size <= QUICK_BYTES && !reading.is_image() && !reading.has_extension(&["ipynb"]) {
            return reading.read(file, size);
        }
        tokio::task::spawn_blocking(move || reading.read(file, size)).await?
    }
}

struct ReadRequest {
    path: PathBuf,
    shown: String,
    lines: Range<usize>,
    context: ToolContext,
    cancel: CancellationToken,
}

struct FilePage {
    numbered: String,
    /// The same lines without their numbers, for hooks.
    plain: String,
    lines: Range<usize>,
    has_more: bool,
}

impl ReadRequest {
    fn has_extension(&self, extensions: &[&str]) -> bool {
        let own = self.path.extension().unwrap_or_default();
        extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension))
    }

    fn is_image(&self) -> bool {
        self.has_extension(&["png", "jpg", "jpeg", "gif", "webp"])
    }

    fn read(&self, file: File, size: u64) -> Result<ToolOutput> {
        if size > open::MAX_WHOLE_BYTES && !self.is_image() {
            let mut reader = BufReader::with_capacity(256 << 10, file);
            if open::is_binary(reader.fill_buf()?) {
                return Err(self.binary(size));
            }
            return Ok(self.output(self.page(reader)?, None));
        }
        let bytes = open::whole(file, size, &self.shown)?;
        let output = self.show(&bytes)?;
        seen::record(&self.context, &self.path, &bytes);
        Ok(output)
    }

    fn show(&self, bytes: &[u8]) -> Result<ToolOutput> {
        if bytes.is_empty() {
            return Ok(ToolOutput::text(format!("{} is empty.", self.shown)));
        }
        if open::is_binary(bytes) {
            if !self.is_image() && image::guess_format(bytes).is_err() {
                return Err(self.binary(bytes.len() as u64));
            }
            let image = Image::from_bytes(bytes)
                .with_context(|| format!("cannot show the image {}", self.shown))?;
            let file = json!({"type": image.media_type, "originalSize": bytes.len()});
            return Ok(ToolOutput {
                images: vec![image],
                hook_response: Some(json!({"type": "image", "file": file})),
                ..ToolOutput::text(format!("The image {}.", self.shown))
            });
        }
        let text = text::decode(bytes);
        let notebook = self.has_extension(&["ipynb"]).then(|| notebook::render(&text)).flatten();
        let (text, pictures) = notebook.map_or((text, Vec::new()), |it| (it.text, it.pictures));
        let page = self.page(text.as_bytes())?;
        let on_page = pictures.iter().filter(|(line, _)| page.lines.contains(line));
        let images = on_page.filter_map(|(_, base64)| notebook::image(base64));
        let images = images.take(MAX_NOTEBOOK_IMAGES).collect();
        Ok(ToolOutput { images, ..self.output(page, Some(text.lines().count())) })
    }

    fn binary(&self, size: u64) -> anyhow::Error {
        let advice = if self.has_extension(&["parquet", "db", "sqlite", "sqlite3"]) {
            "Look at it with the Data tool."
        } else {
            "Inspect it with a command such as `file` or `xxd`."
        };
        anyhow::anyhow!("{} is a binary file of {}. {advice}", self.shown, text::size(size))
    }

    fn page(&self, mut reader: impl BufRead) -> Result<FilePage> {
        let first = self.lines.start;
        let mut passed = 0;
        while passed + 1 < first && reader.skip_until(b'\n')? > 0 {
            passed += 1;
            ensure!(passed % 4_096 != 0 || !self.cancel.is_cancelled(), "Interrupted.");
        }
        if first > 1 && reader.fill_buf()?.is_empty() {
            let length = text::count(passed, "line");
            bail!("{} has {length}, so offset {first} is past its end.", self.shown);
        }
        let width = if self.lines.len() == 1 { PAGE_BYTES - 100 } else { MAX_LINE_BYTES };
        let (numbered, plain) = Default::default();
        let mut page = FilePage { numbered, plain, lines: first..first, has_more: false };
        let mut buffer = Vec::new();
        while !reader.fill_buf()?.is_empty() {
            page.has_more = page.lines == self.lines;
            if page.has_more {
                break;
            }
            let dropped = read_line(&mut reader, &mut buffer, width)?;
            let line = String::from_utf8_lossy(&buffer);
            page.has_more = !page.lines.is_empty() && page.numbered.len() + line.len() > PAGE_BYTES;
            if page.has_more {
                break;
            }
            write!(page.numbered, "{}\t{line}", page.lines.end)?;
            if dropped > 0 {
                let hint = if width == MAX_LINE_BYTES { "; limit 1 shows more" } else { "" };
                write!(page.numbered, "… [{dropped} {CUT_LINE}{hint}]")?;
            }
            page.numbered.push('\n');
            writeln!(page.plain, "{line}")?;
            page.lines.end += 1;
        }
        Ok(page)
    }

    fn output(&self, page: FilePage, total: Option<usize>) -> ToolOutput {
        let FilePage { mut numbered, plain, lines, has_more } = page;
        if has_more {
            let of = total.map(|total| format!(" of {total}")).unwrap_or_default();
            let (first, next) = (lines.start, lines.end);
            numbered += &format!("[Lines {first}-{}{of}. Continue with offset {next}.]", next - 1);
        }
        let mut file = json!({
            "filePath": self.path.to_string_lossy(),
            "numLines": lines.len(),
            "startLine": lines.start,
            "totalLines": total,
        });
        file["content"] = plain.into();
        let mut response = json!({"type": "text"});
        response["file"] = file;
        ToolOutput { hook_response: Some(response), ..ToolOutput::text(numbered) }
    }
}

/// Reads at most `width` bytes of a line, without its end, and returns how many more it had.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>, width: usize) -> io::Result<usize> {
    line.clear();
    reader.take(width as u64 + 1).read_until(b'\n', line)?;
    if line.pop_if(|last| *last == b'\n').is_some() {
        line.pop_if(|last| *last == b'\r');
    }
    if line.len() <= width {
        return Ok(0);
    }
    let end = line.iter().rposition(|byte| byte & 0xC0 != 0x80).unwrap_or(width);
    let cut = line.drain(end..).count();
    Ok(cut + reader.skip_until(b'\n')?.saturating_sub(1))
}
