//! What is known of when a count rose. It is for people, and no family has it.

use std::time::Duration;

use super::families::Family;

/// For so long a kill, an exit or a restart is news.
pub const RECENT: Duration = Duration::from_secs(15 * 60);

/// What was added to a count, as far as that came to light within [`RECENT`].
#[derive(Clone, Copy, Debug)]
pub struct Rise {
    /// A rise of [`Family::OomSubtree`] has only the kills that no cgroup in the subtree has.
    pub family: Family,
    pub subject: u32,
    /// This much came `within` the time before the snapshot.
    pub dated: u64,
    pub within: Duration,
    /// This much was there at the first look, or at the first after a long time.
    pub undated: u64,
}
