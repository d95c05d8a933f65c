//! Why a file gave no answer. A fault holds nothing of the file's contents, which may be secret.

use std::sync::Arc;
use std::{fmt, io};

use nix::errno::Errno;

use crate::telemetry::{ErrorKind, Telemetry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    Missing,
    Denied,
    /// A symlink, a FIFO or a device.
    Irregular,
    TooLarge,
    Malformed,
    /// A writer is in the middle of a change.
    Busy,
    /// Its reader is behind a Cargo feature that this build lacks.
    NotBuilt,
    /// Any other error number.
    Os(i32),
}

impl Fault {
    /// Whether the next attempt may succeed with nothing on the host having changed.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Busy | Self::Os(_))
    }

    /// Whether the file or its reader is not there, which is not an error.
    pub fn is_absence(self) -> bool {
        matches!(self, Self::Missing | Self::NotBuilt)
    }

    /// Whether this process lacked descriptors or memory.
    pub fn is_shortage(self) -> bool {
        matches!(self, Self::Os(errno) if is_exhaustion(errno))
    }

    pub fn kind(self) -> ErrorKind {
        match self {
            Self::Denied => ErrorKind::Permission,
            Self::Malformed => ErrorKind::Parse,
            _ => ErrorKind::Read,
        }
    }

    /// How the fault is counted if the file is a runtime's.
    pub fn metadata_kind(self) -> ErrorKind {
        match self {
            Self::Denied => ErrorKind::Permission,
            _ => ErrorKind::Metadata,
        }
    }
}

/// Whether an error number is about this process's resources rather than about a file.
pub fn is_exhaustion(errno: i32) -> bool {
    use nix::libc::{EMFILE, ENFILE, ENOMEM};
    matches!(errno, EMFILE | ENFILE | ENOMEM)
}

/// Counts and logs faults.
#[derive(Clone)]
pub struct FaultLog(pub Arc<Telemetry>);

impl FaultLog {
    /// For a file that need not be there: its process has ended, or the host has no such file.
    pub fn check<T>(
        &self,
        result: Result<T, Fault>,
        file: fmt::Arguments<'_>,
    ) -> Result<Option<T>, Fault> {
        optional(result).inspect_err(|&fault| self.report(fault, file))
    }

    /// For a file that every host has.
    pub fn require<T>(&self, result: Result<T, Fault>, file: fmt::Arguments<'_>) -> Option<T> {
        result.inspect_err(|&fault| self.report(fault, file)).ok()
    }

    pub fn report(&self, fault: Fault, file: fmt::Arguments<'_>) {
        let message = format_args!("cannot read {file}: {fault}");
        self.0.errors.report(fault.kind(), message);
    }
}

/// Turns a missing file into `None`.
pub fn optional<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(Fault::Missing) => Ok(None),
        other => other.map(Some),
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::ENOENT | Errno::ESRCH | Errno::ENODEV => Self::Missing,
            Errno::EACCES | Errno::EPERM => Self::Denied,
            Errno::ELOOP | Errno::ENOTDIR | Errno::EISDIR | Errno::ENXIO => Self::Irregular,
            other => Self::Os(other as i32),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match (error.raw_os_error(), error.kind()) {
            (Some(code), _) => Errno::from_raw(code).into(),
            // A buffer that could not grow says nothing about the file.
            (None, io::ErrorKind::OutOfMemory) => Errno::ENOMEM.into(),
            (None, _) => Self::Malformed,
        }
    }
}

/// Drops the parser's message, because it quotes the text that it did not expect.
impl From<serde_json::Error> for Fault {
    fn from(_: serde_json::Error) -> Self {
        Self::Malformed
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Missing => "not found",
            Self::Denied => "permission denied",
            Self::Irregular => "a symlink or special file is in the way",
            Self::TooLarge => "over the size limit",
            Self::Malformed => "incomplete or not in the expected format",
            Self::Busy => "being written",
            Self::NotBuilt => "this exporter was built without its reader",
            Self::Os(errno) => Errno::from_raw(*errno).desc(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_allocation_is_a_shortage_and_not_a_malformed_file() {
        let refused = Vec::<u8>::new().try_reserve(usize::MAX).unwrap_err();
        let fault = Fault::from(io::Error::from(refused));
        assert!(fault.is_shortage() && fault.is_transient(), "{fault}");
    }
}
