//! Opening a page in the user's browser, which is theirs and so outlives clyde.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use crate::env;

/// Uses `$BROWSER`, else the system's opener. There may be neither, so show the URL as well.
pub fn open_in_browser(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let chosen = env::text("BROWSER").and_then(|line| shlex::split(&line));
    let words = chosen.filter(|words| !words.is_empty()).unwrap_or_else(|| vec![opener.into()]);
    let mut command = super::direct(&words[0]);
    command.args(&words[1..]).arg(url).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Ok(mut browser) = command.spawn() {
        std::thread::spawn(move || browser.wait());
    }
}
