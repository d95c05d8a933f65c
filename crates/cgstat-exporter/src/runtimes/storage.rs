//! The layout of the storage library, which Podman and CRI-O share.

/// One for each storage driver.
pub const STORE_DIRS: &[&str] = &[
    "overlay-containers",
    "btrfs-containers",
    "zfs-containers",
    "vfs-containers",
];
pub const PID_FILE: &str = "userdata/pidfile";
