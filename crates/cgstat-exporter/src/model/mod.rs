//! The plain values that pass between the other modules. Nothing here reads a file or knows a metric.

mod host;
mod identity;
mod needs;
mod path;

pub use host::{HostMemory, Machine, Processors, RuntimeStatus, Space, Traffic};
pub use identity::{
    Container, ContainerLabels, Guest, Identity, Job, Layer, Metadata, Name, PodName, Role, Unit,
    User, WorkloadKind,
};
pub use needs::{Need, Needs};
pub use path::{Component, ContainerId, PodUid};

/// A process, in the host's PID namespace.
pub type Pid = std::num::NonZeroU32;

/// Parses decimal digits, and nothing else: no sign and no white space.
pub fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    digits.first().filter(|first| first.is_ascii_digit())?;
    str::from_utf8(digits).ok()?.parse().ok()
}
