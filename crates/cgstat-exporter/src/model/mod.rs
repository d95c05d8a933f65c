//! The plain values that pass between the other modules. Nothing here reads a file or knows a metric.

mod counts;
mod exit;
mod field;
mod glob;
mod health;
mod host;
mod identity;
mod life;
mod needs;
mod origin;
mod path;
mod peaks;
mod reading;
mod settings;

pub use counts::{Count, Counts};
pub use exit::{Allowance, Exit, Inode, Times};
pub use field::Field;
pub use glob::matches_glob;
pub use health::{Health, HealthRecord};
pub use host::{HostMemory, Machine, Processors, RuntimeStatus, Space, Traffic};
pub use identity::{
    Container, ContainerLabels, Guest, Identity, Job, LabelMatches, Metadata, Name, PodName, Role,
    Unit, User, WorkloadKind,
};
pub use life::{ExitReason, LastExit, Life, RunState};
pub use needs::{Need, Needs};
pub use origin::Origin;
pub use path::{Component, ContainerId, PodUid, paths_down_to};
pub use peaks::Peaks;
pub use reading::{HugePages, IoCounter, IoFigure, MemoryStat, NumaPages, Reading, Stalls, Usage};
pub use settings::{Inherited, Setting, Settings};

/// A process, in the host's PID namespace.
pub type Pid = std::num::NonZeroU32;

/// Parses decimal digits, and nothing else: no sign and no white space.
pub fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    digits.first().filter(|first| first.is_ascii_digit())?;
    str::from_utf8(digits).ok()?.parse().ok()
}
