//! The one check before clyde removes or replaces anything of the user's.
//!
//! Whatever does so takes a [`Permit`], and only [`permit`] makes one.

use std::fmt;
use std::path::PathBuf;

const MAX_NAMED: usize = 40;

/// Something that a step would destroy, and that could not be brought back.
#[derive(Clone, Debug)]
pub struct Loss {
    pub path: PathBuf,
    pub why: String,
}

/// What the user has said to losing things for good.
#[derive(Clone, Copy)]
pub enum LossConsent<'a> {
    /// The user has not agreed. A general yes, such as `--yes` or `--overwrite`, does not count.
    Withheld,
    /// They asked for it in so many words. This shows them what goes, before it does.
    Given(&'a dyn Fn(&Losses)),
}

/// Shown as an indented line for each.
#[derive(Debug, Default)]
pub struct Losses(pub Vec<Loss>);

pub struct Permit(());

pub fn permit(losses: Losses, consent: LossConsent<'_>) -> Result<Permit, Losses> {
    match consent {
        _ if losses.0.is_empty() => {}
        LossConsent::Withheld => return Err(losses),
        LossConsent::Given(show) => show(&losses),
    }
    Ok(Permit(()))
}

impl Permit {
    /// For a step that was permitted or announced earlier, or that removes only copies which clyde
    /// has just made and nobody has been given.
    pub fn for_own_leftovers() -> Self {
        Self(())
    }
}

impl Losses {
    pub fn add(&mut self, path: impl Into<PathBuf>, why: impl Into<String>) {
        self.0.push(Loss { path: path.into(), why: why.into() });
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Loss { path, why } in self.0.iter().take(MAX_NAMED) {
            write!(f, "\n  {} ({why})", path.display())?;
        }
        match self.0.len().saturating_sub(MAX_NAMED) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}
