//! One runtime, of the system or of one user, and the paths by which its files are reached.

use std::path::{Path, PathBuf};

use crate::host::Account;
use crate::runtimes::{Context, Root, Runtime, daemons};

/// Whose stores are looked for.
#[derive(Clone, Copy)]
pub struct Quest<'a> {
    pub runtime: &'static dyn Runtime,
    /// `None` for the system's instance.
    pub account: Option<&'a Account<'a>>,
    pub context: &'a Context,
}

impl Quest<'_> {
    pub fn user(self) -> Option<u32> {
        self.account.map(|account| account.uid)
    }

    pub fn roots(self) -> Vec<Root> {
        let locator = self.runtime.locator();
        match self.account {
            Some(account) => locator.rootless_roots(account, self.context),
            None => locator.roots(self.context),
        }
    }

    pub fn has_daemon(self) -> bool {
        let program = self.runtime.locator().daemon();
        program.is_some_and(|it| !daemons::running(it, 0, self.context).is_empty())
    }

    /// The paths by which this process may reach one of the host's.
    pub fn reach(self, on_host: &Path) -> Vec<PathBuf> {
        let host = &self.context.host;
        match self.account {
            Some(account) => account.hazards.reach(host, on_host).collect(),
            None => host.candidates(on_host).collect(),
        }
    }

    /// A user's settings and symlinks must not make another's containers pass for theirs.
    pub fn may_have(self, on_host: &Path, reached: &Path) -> bool {
        (self.account).is_none_or(|account| account.has(&self.context.host, on_host, reached))
    }

    pub fn run_root(self, on_host: &Path) -> Option<PathBuf> {
        let paths = self.reach(on_host);
        let path = paths.iter().find(|path| path.exists()).or(paths.first())?;
        self.may_have(on_host, path).then(|| path.clone())
    }
}
