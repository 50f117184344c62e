//! What the redactor costs, and what it hides in repositories that hold no real secret.
//!
//! `BENCH_REPOSITORIES` lists their folders, as `PATH` does. The model reads every text file.

use std::hint::black_box;
use std::path::Path;

use anyhow::Result;
use clyde::internals::redact::{Redactor, Suspicion};
use serde_json::{Value, json};

use crate::model::{Model, call, say};
use crate::{Bench, output, time};

/// A page of this size is never cut short.
const PAGE_BYTES: usize = 20_000;
const PAGE_LINES: usize = 1_000;
const PAGES_IN_A_SESSION: usize = 200;

pub fn run(bench: &Bench) -> Result<()> {
    let mut redactor = Redactor::default();
    for number in 0..20_u8 {
        redactor.add("KEY", &blake3::hash(&[number]).to_hex());
    }
    let page = include_str!("main.rs").repeat(50);
    let page = &page[..page.floor_char_boundary(50_000)];
    time("search 50 KB of code for shapes and 20 values", 1_000, |_| {
        Ok(black_box(redactor.find(page, Suspicion::Low)))
    })?;

    std::fs::create_dir(bench.home.join(".clyde"))?;
    let settings = "model = 'anthropic:wide'\nmodels.'anthropic:wide'.contextWindow = 100000000\n\
        map.enabled = false";
    std::fs::write(bench.home.join(".clyde/settings.toml"), settings)?;
    let folders = std::env::var_os("BENCH_REPOSITORIES");
    folders.iter().flat_map(std::env::split_paths).try_for_each(|folder| hits(bench, &folder))
}

fn hits(bench: &Bench, folder: &Path) -> Result<()> {
    let tracked =
        output(std::process::Command::new("git").args(["ls-files", "-z"]).current_dir(folder))?;
    let texts = tracked.split('\0').filter_map(|file| {
        let text = std::fs::read_to_string(folder.join(file)).ok()?;
        (!text.contains('\0')).then(|| pages(file, &text))
    });
    let pages: Vec<_> = texts.flatten().collect();
    let (mut lines, mut hidden) = (0, 0);
    for batch in pages.chunks(PAGES_IN_A_SESSION) {
        let model = Model::start();
        model.set_window(u64::MAX / 2);
        let first = call("Read", batch[0].clone());
        let reads =
            batch[1..].iter().fold(first, |reply, page| reply.and_call("Read", page.clone()));
        model.script([reads, say("Done.")]);
        output(bench.talking_to(&model, "incognito --yolo -p go").current_dir(folder))?;
        for (page, result) in batch.iter().zip(model.last_request().results()) {
            for line in
                result.lines().filter(|line| line.starts_with(|it: char| it.is_ascii_digit()))
            {
                lines += 1;
                if let Some(at) = line.find("[clyde-redacted:") {
                    hidden += 1;
                    let number = line.split('\t').next().unwrap_or_default();
                    let shown: String = line[line.ceil_char_boundary(at.saturating_sub(40))..]
                        .chars()
                        .take(100)
                        .collect();
                    println!("    {}:{number}: {shown}", page["file_path"]);
                }
            }
        }
    }
    println!("  {}: something is hidden in {hidden} of {lines} lines", folder.display());
    Ok(())
}

fn pages(file: &str, text: &str) -> Vec<Value> {
    let (mut pages, mut bytes) = (Vec::<(usize, usize)>::new(), 0);
    for (index, line) in text.lines().enumerate() {
        bytes += line.len() + 8;
        match pages.last_mut() {
            Some((_, count)) if bytes < PAGE_BYTES && *count < PAGE_LINES => *count += 1,
            _ => {
                pages.push((index + 1, 1));
                bytes = line.len();
            }
        }
    }
    let input = |(offset, limit)| json!({"file_path": file, "offset": offset, "limit": limit});
    pages.into_iter().map(input).collect()
}
