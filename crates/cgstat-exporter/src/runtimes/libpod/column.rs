//! What can be looked up in Podman's database.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Config,
    State,
    ExitCode,
    ExitTime,
    #[cfg(feature = "podman-labels")]
    Volume,
}
