//! What is known of whether a runtime still uses a store.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::host::Fingerprint;

/// How long a running container vouches for its store after it has stopped.
const PROOF_LIFETIME: Duration = Duration::from_secs(600);

/// Why a store is taken for the runtime's, weakest first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// It is in a usual place, or the settings once led to it.
    #[default]
    Guessed,
    Traced,
    Configured,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Abandonment {
    /// It is a guess, and another store is more than that.
    Unused,
    /// The runtime's containers are known to run from another root.
    Outdated,
}

#[derive(Default)]
pub struct Standing {
    pub basis: Basis,
    /// When a container last ran from it.
    pub used: Option<Instant>,
    /// An abandoned store is not read.
    pub abandoned: Option<Abandonment>,
    /// The value of `Stores::upheavals` after its path last changed.
    pub moved: u64,
}

impl Standing {
    pub fn is_active(&self) -> bool {
        self.abandoned.is_none()
    }

    pub fn is_in_use(&self) -> bool {
        self.is_active() && self.used.is_some_and(|at| at.elapsed() < PROOF_LIFETIME)
    }

    pub fn is_mere_guess(&self) -> bool {
        self.basis == Basis::Guessed && !self.is_in_use()
    }
}

/// One runtime, of the system or of one user.
#[derive(Default)]
pub struct Instance {
    /// Indexes into `Stores::known`.
    pub stores: Vec<usize>,
    /// Stands for the roots that its settings last gave.
    pub settings: Fingerprint,
    /// The one of those that should have a store, and has none in sight.
    pub absent: Option<PathBuf>,
    /// A flag names that root, or a daemon is seen to run from it.
    pub is_expected: bool,
}
