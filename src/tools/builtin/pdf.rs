//! Reading a PDF with Poppler's programs, which run confined since the file may be hostile.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use serde_json::json;

use super::PAGE_BYTES;
use crate::conversation::Image;
use crate::process::Command;
use crate::text;
use crate::tools::shell::read_only_confinement;
use crate::tools::{ToolContext, ToolOutput};

const MAX_PAGES: usize = 20;
const MAX_WHOLE_PAGES: usize = 100;
const MAX_PICTURES: usize = 5;
const PICTURE_SIDE: u32 = 1_600;
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Pdf<'a> {
    pub bytes: &'a [u8],
    pub shown: &'a str,
    pub context: &'a ToolContext,
}

impl Pdf<'_> {
    /// The text of some pages. A page is also shown if it has no text, or is one of a few asked for.
    pub async fn read(&self, pages: Option<&str>) -> Result<ToolOutput> {
        let (mut output, rest, shows_all) = self.read_some(pages).await?;
        if !rest.is_empty() {
            writeln!(output.text, "[Continue with pages \"{}-{}\".]", rest.start(), rest.end())?;
        }
        if !shows_all {
            write!(output.text, "[To see figures, ask for up to {MAX_PICTURES} pages.]")?;
        }
        output.hook_response =
            Some(json!({"type": "pdf", "file": {"originalSize": self.bytes.len()}}));
        Ok(output)
    }

    /// Reads every page of a document that the model cannot ask for again.
    pub async fn read_whole(&self) -> Result<ToolOutput> {
        let (mut whole, mut rest, _) =
            self.read_some(Some(&format!("1-{}", MAX_WHOLE_PAGES + 1))).await?;
        ensure!(
            *rest.end() <= MAX_WHOLE_PAGES,
            "{} has over {MAX_WHOLE_PAGES} pages; split it.",
            self.shown
        );
        while !rest.is_empty() {
            let more;
            (more, rest, _) =
                self.read_some(Some(&format!("{}-{}", rest.start(), rest.end()))).await?;
            whole.text += &more.text;
            whole.images.extend(more.images);
        }
        Ok(whole)
    }

    /// Also returns the pages that had no room, and whether each page was pictured.
    async fn read_some(
        &self,
        pages: Option<&str>,
    ) -> Result<(ToolOutput, RangeInclusive<usize>, bool)> {
        let (shown, asked) = (self.shown, pages.map(page_range).transpose()?);
        for program in ["pdfinfo", "pdftotext", "pdftoppm"] {
            ensure!(
                which::which_in(program, self.context.env.get("PATH"), "/").is_ok(),
                "Reading {shown} takes Poppler's {program}. The user can install it with `apt install poppler-utils` or `brew install poppler`."
            );
        }
        // The title comes first, and may hold a line that looks like the count.
        let info = self.run("pdfinfo -").await?;
        let total =
            info.lines().rev().find_map(|line| line.strip_prefix("Pages:")?.trim().parse().ok());
        let total: usize = total.with_context(|| format!("{shown} has no pages."))?;
        let (first, last) = asked.clone().unwrap_or(1..=total).into_inner();
        ensure!(
            first <= total,
            "{shown} has {}, so page {first} is past its end.",
            text::count(total, "page")
        );
        let last = last.min(total);
        let shows_all = asked.is_some() && last - first < MAX_PICTURES;
        let end = last.min(first + MAX_PAGES - 1);
        let all_text =
            self.run(&format!("pdftotext -layout -enc UTF-8 -f {first} -l {end} - -")).await?;

        let (mut output, mut next) = (ToolOutput::default(), first);
        for page in all_text.split('\u{c}').take(end + 1 - first) {
            let page = compact(page);
            let is_pictured = shows_all || page.is_empty();
            let is_full = output.text.len() + page.len() > PAGE_BYTES
                || (is_pictured && output.images.len() == MAX_PICTURES);
            if is_full && next > first {
                break;
            }
            let note = if is_pictured { ", also as an image" } else { "" };
            let page = text::head_and_tail(&page, PAGE_BYTES);
            writeln!(output.text, "[Page {next} of {total}{note}]\n{page}")?;
            if is_pictured {
                output.images.push(self.picture(next).await?);
            }
            next += 1;
        }
        Ok((output, next..=last, shows_all))
    }

    async fn picture(&self, page: usize) -> Result<Image> {
        let script =
            format!("pdftoppm -jpeg -scale-to {PICTURE_SIDE} -f {page} -l {page} - | base64");
        let encoded: String = self.run(&script).await?.split_whitespace().collect();
        let image = BASE64_STANDARD
            .decode(encoded)
            .map_err(Into::into)
            .and_then(|it| Image::from_bytes(&it));
        image.with_context(|| format!("cannot draw page {page} of {}", self.shown))
    }

    /// The file comes on standard input, so the script needs no path and can write nowhere.
    async fn run(&self, script: &str) -> Result<String> {
        let ToolContext { paths, env, spec, .. } = self.context;
        let mut command = Command::shell(&format!("set -o pipefail; {script}"), &paths.cwd, env);
        command.confinement = read_only_confinement(&spec.settings.sandbox);
        let ran = command.capture(self.bytes, TIMEOUT).await?;
        match ran.code {
            Some(0) => Ok(ran.stdout),
            _ if ran.timed_out => {
                bail!("{} was not read within {} s.", self.shown, TIMEOUT.as_secs())
            }
            _ if ran.stderr.contains("password") => {
                bail!("{} is locked with a password.", self.shown)
            }
            _ => bail!(
                "{} is not a PDF that can be read: {}",
                self.shown,
                text::one_line(&ran.stderr, 200)
            ),
        }
    }
}

fn page_range(written: &str) -> Result<RangeInclusive<usize>> {
    let (first, last) = written.split_once('-').unwrap_or((written, written));
    let last = if last.trim().is_empty() { Some(usize::MAX) } else { last.trim().parse().ok() };
    let range = first.trim().parse().ok().zip(last).map(|(first, last)| first..=last);
    let range = range.filter(|range| *range.start() > 0 && !range.is_empty());
    range.with_context(|| format!("pages must be like \"3\" or \"3-7\", not {written:?}."))
}

/// Keeps columns apart, without the long runs of spaces and blank lines that a layout has.
fn compact(page: &str) -> String {
    let mut kept = String::new();
    for character in page.trim().chars() {
        let is_extra = (character == ' ' && kept.ends_with("    "))
            || (character == '\n' && kept.ends_with("\n\n"));
        kept.extend((!is_extra).then_some(character));
    }
    kept
}
