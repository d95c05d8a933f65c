//! Facts that come from outside cgroupfs.

/// From `/proc/meminfo`, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostMemory {
    pub total: Option<u64>,
    pub swap_total: Option<u64>,
    pub swap_free: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Processors {
    pub logical: Option<u64>,
    pub cores: Option<u64>,
    pub sockets: Option<u64>,
}

/// What the host calls itself. Whatever it does not say is empty.
#[derive(Debug)]
pub struct Machine {
    pub boot_id: Vec<u8>,
    pub machine_id: Vec<u8>,
    pub system_uuid: Vec<u8>,
    pub kernel_version: Vec<u8>,
    pub os_version: Vec<u8>,
}

/// One direction of a network interface.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub bytes: u64,
    pub packets: u64,
    pub errors: u64,
    pub dropped: u64,
}

/// The space that a filesystem or a writable layer takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Space {
    pub used_bytes: Option<u64>,
    /// The size of the filesystem.
    pub limit_bytes: Option<u64>,
    /// Those that a filesystem has room for, or that a layer uses.
    pub inodes: Option<u64>,
    pub free_inodes: Option<u64>,
}

/// A runtime whose files or cgroups were found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeStatus {
    pub name: &'static str,
    pub named: usize,
    pub unnamed: usize,
}
