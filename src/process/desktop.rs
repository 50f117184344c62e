//! The user's browser and notifications, which are theirs and so outlive clyde.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::{env, text};

/// Uses `$BROWSER`, else the system's opener. There may be neither, so show the URL as well.
pub fn open_in_browser(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let chosen = env::text("BROWSER").and_then(|line| shlex::split(&line));
    let words = chosen.filter(|words| !words.is_empty()).unwrap_or_else(|| vec![opener.into()]);
    start(super::direct(&words[0]).args(&words[1..]).arg(url));
}

/// Does nothing where there is no desktop.
pub fn notify_desktop(title: &str, message: &str) {
    let (title, message) = (text::printable(title), text::printable(message));
    if cfg!(target_os = "macos") {
        let script = "on run words\ndisplay notification (item 2 of words) with title (item 1 of words)\nend run";
        start(super::direct("osascript").args(["-e", script, "--", &title, &message]));
    } else {
        // The body is read as markup, and notify-send reads backslashes in it as escapes.
        let body = message.replace('&', "&amp;").replace('<', "&lt;").replace('\\', "\\\\");
        start(super::direct("notify-send").args(["--app-name=clyde", "--", &title, &body]));
    }
}

fn start(command: &mut Command) {
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Ok(mut child) = command.spawn() {
        std::thread::spawn(move || child.wait());
    }
}
