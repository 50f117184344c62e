//! Fetching from a remote, and pushing a session's branch to it.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use url::Url;

use super::checkout::Checkout;
use super::target::LandingTarget;
use crate::workspace::{REPOSITORY_VARIABLES, git};

#[derive(Clone)]
pub struct GitRemote {
    pub name: String,
    /// The address as git's settings give it, before any `insteadOf` rule.
    url: String,
    checkout: Checkout,
    /// The main checkout, from which a relative address counts.
    main: PathBuf,
    /// Git's arguments that make such an address lead to the same place from `checkout`.
    redirects: Vec<String>,
}

impl GitRemote {
    /// The remote that `target` belongs to, and the name that the branch has there.
    pub fn of(checkout: &Checkout, main: &Path, target: &LandingTarget) -> Result<(Self, String)> {
        let listed = checkout.text(&["remote"])?;
        let names: Vec<_> = listed.lines().collect();
        let followed =
            if target.is_local() { target.upstream.as_ref() } else { Some(&target.reference) };
        let follows = |name: &&str| {
            let branch = followed?.strip_prefix(&format!("refs/remotes/{name}/"))?;
            Some((name.to_string(), branch))
        };
        let (name, branch) = match (names.iter().find_map(follows), &names[..]) {
            (Some(found), _) => found,
            (None, []) => {
                bail!("this repository has no remote; add one with `git remote add origin URL`")
            }
            (None, [only]) => (only.to_string(), target.name()),
            (None, _) if names.contains(&"origin") => ("origin".into(), target.name()),
            (None, _) => {
                bail!("{0} follows no remote; name one with --into REMOTE/{0}", target.name())
            }
        };
        Ok((Self::named(checkout, main, name), branch.into()))
    }

    fn named(checkout: &Checkout, main: &Path, name: String) -> Self {
        let setting =
            |key| checkout.text(&["config", "--get-all", &format!("remote.{name}.{key}")]);
        let (urls, push_urls) =
            (setting("url").unwrap_or(name.clone()), setting("pushurl").unwrap_or_default());
        // Git takes a colon before any slash for the end of a scheme or a host.
        let is_relative = |url: &&str| {
            !url.starts_with(['/', '~'])
                && url.split('/').next().is_some_and(|it| !it.contains(':'))
        };
        let redirect =
            |url: &str| ["-c".into(), format!("url.{}.insteadOf={url}", main.join(url).display())];
        let all = urls.lines().chain(push_urls.lines());
        let redirects = all.filter(is_relative).flat_map(redirect).collect();
        let url = urls.lines().last().unwrap_or_default().into();
        Self { name, url, checkout: checkout.clone(), main: main.into(), redirects }
    }

    /// Where `branch` is pushed. In a fork of a project that is another remote.
    pub fn for_pushing(&self, branch: &str) -> Self {
        let keys = [format!("branch.{branch}.pushRemote"), "remote.pushDefault".into()];
        let name = keys.iter().find_map(|key| self.checkout.text(&["config", key]).ok());
        name.map_or_else(|| self.clone(), |name| Self::named(&self.checkout, &self.main, name))
    }

    /// The repository's web page, without the credentials that the address may hold.
    pub fn page(&self) -> Option<Url> {
        let address = match self.url.split_once(':') {
            Some((host, path)) if !path.starts_with("//") && !host.contains('/') => {
                Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/')))
            }
            _ => Url::parse(&self.url),
        };
        let address = address.ok()?;
        let (scheme, port) = match address.scheme() {
            scheme @ ("http" | "https") => (scheme, address.port()),
            _ => ("https", None),
        };
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let path = address.path().trim_end_matches('/').trim_end_matches(".git");
        Url::parse(&format!("{scheme}://{}{port}{path}", address.host_str()?)).ok()
    }

    /// Runs git with the terminal still attached, since git or ssh may ask for a password there.
    async fn run(&self, args: &[&str], withheld: &[String]) -> Result<String> {
        let root: &Path = &self.checkout.root;
        let mut git = tokio::process::Command::from(crate::process::direct("git"));
        git.args(&self.redirects)
            .args(args)
            .current_dir(root)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        for name in withheld.iter().map(String::as_str).chain(REPOSITORY_VARIABLES) {
            git.env_remove(name);
        }
        let mut ran = git.output().await;
        // A hook may give its reasons on either stream.
        let _ = ran.as_mut().map(|ran| ran.stderr.splice(..0, ran.stdout.clone()).count());
        Ok(String::from_utf8_lossy(&git::checked(root, ran)?).into())
    }

    /// Fetches a branch. `None` if the remote has none of that name.
    pub async fn fetch(&self, branch: &str) -> Result<Option<LandingTarget>> {
        let (name, theirs) = (&self.name, format!("refs/heads/{branch}"));
        let listed = self.run(&["ls-remote", "--", name, &theirs], &[]).await;
        let listed = listed.with_context(|| format!("cannot reach {name}"))?;
        let found = listed.lines().find_map(|line| line.strip_suffix(&theirs)?.strip_suffix('\t'));
        let Some(tip) = found else { return Ok(None) };
        let reference = format!("refs/remotes/{name}/{branch}");
        if self.checkout.commit_of(&reference).as_deref() != Some(tip) {
            let mapping = format!("+{theirs}:{reference}");
            self.run(&["fetch", "-q", "--no-tags", "--", name, &mapping], &[]).await?;
        }
        LandingTarget::named(&self.checkout.root, &reference)
    }

    /// Fails unless the local branch has at some time held `theirs`. Having fetched it is not enough.
    pub fn require_seen(&self, branch: &str, theirs: &str, pushed: Option<&str>) -> Result<()> {
        let own = format!("refs/heads/{branch}");
        let mut seen = self.checkout.log("%H", &["-g", &own, "--"])?;
        seen.extend([own.as_str()].into_iter().chain(pushed).map(String::from));
        let excluded: String = seen.iter().map(|commit| format!("^{commit}\n")).collect();
        let count = ["rev-list", "--count", "--ignore-missing", "--stdin", theirs];
        let unseen = git::feed(&self.checkout.root, &count, excluded.as_bytes())?;
        let unseen: usize = str::from_utf8(&unseen)?.trim().parse()?;
        let (name, root) = (&self.name, self.checkout.root.to_string_lossy());
        let git = ["git", "-C", &root].into_iter().chain(self.redirects.iter().map(String::as_str));
        let pull = shlex::try_join(git.chain(["pull", "--rebase", "--autostash", name, branch]))?;
        ensure!(
            unseen == 0,
            "{name}/{branch} has {} that this worktree has not seen. `{pull}` takes them in",
            crate::text::count(unseen, "commit")
        );
        Ok(())
    }

    /// Replaces the remote's branch, as long as that is still at `expected`, or still missing.
    pub async fn push(
        &self,
        branch: &str,
        commit: &str,
        expected: Option<&str>,
        settings: &[String],
        withheld: &[String],
    ) -> Result<()> {
        let settings = Vec::from_iter(settings.iter().map(String::as_str));
        let lease =
            format!("--force-with-lease=refs/heads/{branch}:{}", expected.unwrap_or_default());
        let mapping = format!("{commit}:refs/heads/{branch}");
        let args = ["push", "-q", "--no-follow-tags", "--recurse-submodules=check", &lease];
        let pushed = self
            .run(&[&settings, &args[..], &["--", &self.name, &mapping]].concat(), withheld)
            .await;
        pushed.map(drop).with_context(|| format!("{} did not take {branch}", self.name))
    }
}
