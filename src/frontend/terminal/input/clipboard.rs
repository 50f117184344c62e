//! The clipboard, through the programs that each platform has for it.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use crate::frontend::terminal::draw::screen::send;
use crate::{env, process, text};

const PATIENCE: Duration = Duration::from_secs(3);

/// What lists the types on the clipboard, and what prints the type that follows it.
const READERS: [(&str, &str); 2] = [
    ("wl-paste --list-types", "wl-paste --no-newline --type"),
    ("xclip -selection clipboard -o -t TARGETS", "xclip -selection clipboard -o -t"),
];
/// The most wanted first.
const TYPES: [&str; 8] = [
    "image/png",
    "image/jpeg",
    "image/webp",
    "image/gif",
    "text/plain;charset=utf-8",
    "UTF8_STRING",
    "text/plain",
    "text/uri-list",
];
/// Each with the variable that is set where it reaches the user's own clipboard.
const WRITERS: [(&str, &str); 4] = [
    ("WAYLAND_DISPLAY", "wl-copy --type text/plain;charset=utf-8"),
    ("DISPLAY", "xclip -selection clipboard"),
    ("__CFBundleIdentifier", "pbcopy"),
    ("TMUX", "tmux load-buffer -w -"),
];

pub enum ClipboardContent {
    Image(Vec<u8>),
    Text(String),
}

pub async fn read() -> Result<ClipboardContent> {
    let clip = if cfg!(target_os = "macos") { read_on_macos().await } else { read_by_type().await };
    clip.context(
        "found no image or text on the clipboard (Linux needs wl-paste or xclip); \
         paste the path of an image instead",
    )
}

/// Says what became of the text.
pub async fn write(text: &str) -> Result<&'static str> {
    // The text may be pasted into a terminal, which would act on control characters.
    let text = text::printable(text);
    for (variable, line) in WRITERS {
        if env::is_set(variable) && feed(command(line), &text).await.is_some() {
            return Ok("Copied.");
        }
    }
    send(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(&*text)))?;
    Ok("Handed to the terminal, which copies it if its settings allow.")
}

async fn read_by_type() -> Option<ClipboardContent> {
    for (list, print) in READERS {
        let Some(listed) = output(&mut command(list)).await else { continue };
        let listed = text::decode(&listed);
        let wanted = TYPES.into_iter().find(|wanted| listed.lines().any(|it| it == *wanted))?;
        let bytes = output(command(print).arg(wanted)).await?;
        let is_image = wanted.starts_with("image/");
        return Some(if is_image {
            ClipboardContent::Image(bytes)
        } else {
            ClipboardContent::Text(text::decode(&bytes))
        });
    }
    None
}

async fn read_on_macos() -> Option<ClipboardContent> {
    let Some(printed) = output(command("osascript -e").arg("the clipboard as «class PNGf»")).await
    else {
        return Some(ClipboardContent::Text(text::decode(&output(&mut command("pbpaste")).await?)));
    };
    // osascript prints the image as «data PNGf89504E47…».
    let printed = text::decode(&printed);
    let hex = printed.split_once("PNGf")?.1.split('»').next()?;
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>().map(ClipboardContent::Image)
}

fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::from(process::direct(words.next().unwrap_or(line)));
    command.args(words).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.kill_on_drop(true);
    command
}

async fn output(command: &mut Command) -> Option<Vec<u8>> {
    let output = timeout(PATIENCE, command.stdout(Stdio::piped()).output()).await.ok()?.ok()?;
    output.status.success().then_some(output.stdout)
}

async fn feed(mut command: Command, text: &str) -> Option<()> {
    // On Linux the program stays to serve the text, and must not end with the terminal's job.
    let mut child = command.stdin(Stdio::piped()).process_group(0).spawn().ok()?;
    let run = async {
        child.stdin.take()?.write_all(text.as_bytes()).await.ok()?;
        child.wait().await.ok()?.success().then_some(())
    };
    timeout(PATIENCE, run).await.ok()?
}
