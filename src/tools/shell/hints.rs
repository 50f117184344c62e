//! Telling from a command's output that the sandbox got in its way.

use super::run::FinishedCommand;

/// Advice for the model, if the output reads as if the sandbox refused something.
pub fn blocked(finished: &FinishedCommand, read_only: bool, network: bool) -> Option<String> {
    const WRITES: [&str; 9] = [
        "eacces",
        "permission denied",
        "operation not permitted",
        "read-only file system",
        "device or resource busy",
        "could not write config file",
        "unable to create temporary object directory",
        "no new privileges",
        "bad owner or permissions",
    ];
    const NETWORK: [&str; 7] = [
        "could not resolve",
        "couldn't connect",
        "failed to connect",
        "name resolution",
        "name or service not known",
        "eai_again",
        "eperm",
    ];
    // A read-only command that succeeds may well be printing a file that holds such words.
    if read_only && !finished.failed() || !finished.refusals.is_empty() {
        return None;
    }
    let output = finished.text.to_lowercase();
    if ["user id 65534", "uid 65534", "owned by nobody"].iter().any(|sign| output.contains(sign)) {
        return Some(
            "[In the sandbox root's files seem to belong to user 65534, and nothing is wrong with \
            them. A command that names pipx sees their real owner. For another program, repeat \
            the call with dangerouslyDisableSandbox: true, which asks the user.]"
                .into(),
        );
    }
    let mut signs = WRITES.iter().chain(NETWORK.iter().filter(|_| !network));
    signs.find(|sign| output.contains(*sign))?;
    let limits = match (read_only, network) {
        (true, _) => "This command looked read-only, so it ran with no writes and no network",
        (_, false) => {
            "It has no network, and allows writes only in the project (but not to git's or \
            clyde's settings), temporary folders and package caches"
        }
        _ => {
            "It allows writes only in the project (but not to git's or clyde's settings), \
            temporary folders and package caches"
        }
    };
    Some(format!(
        "[The sandbox may have blocked this. {limits}. If the task needs more, repeat the call \
        with dangerouslyDisableSandbox: true, which asks the user.]"
    ))
}
