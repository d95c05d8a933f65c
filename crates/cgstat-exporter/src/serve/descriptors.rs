//! Divides the process's file descriptors, so that no use can starve another.

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

/// For standard streams, the runtime, hierarchy roots and files that are open only briefly.
const RESERVED: usize = 32;
const ASSUMED_LIMIT: rlim_t = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptors {
    pub connections: usize,
    /// The most that may be spent on held files.
    pub held_files: usize,
}

impl Descriptors {
    /// Raises the soft limit to the hard one and divides it.
    pub fn claim(wanted_connections: usize) -> Result<Self, String> {
        let (soft, hard) =
            getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((ASSUMED_LIMIT, ASSUMED_LIMIT));
        let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Self::divide(limit, wanted_connections).ok_or_else(|| {
            format!(
                "the limit on open files (ulimit -n) is {limit}; raise it to {RESERVED} or more"
            )
        })
    }

    fn divide(limit: usize, wanted_connections: usize) -> Option<Self> {
        let spare = limit.checked_sub(RESERVED)?;
        let connections = wanted_connections.min(spare.max(1));
        Some(Self {
            connections,
            held_files: spare.saturating_sub(connections),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_come_before_held_files() {
        let divide = |limit| {
            Descriptors::divide(limit, 256).map(|share| (share.connections, share.held_files))
        };
        assert_eq!(divide(31), None);
        assert_eq!(divide(32), Some((1, 0)));
        assert_eq!(divide(64), Some((32, 0)));
        assert_eq!(divide(1024), Some((256, 736)));
    }
}
