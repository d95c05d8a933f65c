//! What a container's health check says.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Health {
    NoCheck,
    Starting,
    Healthy,
    Unhealthy,
}

/// What a runtime's files can tell of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum HealthRecord {
    #[default]
    Unknown,
    Known(Health),
    /// Only the runtime's daemon has the result.
    InDaemon {
        has_check: bool,
    },
}
