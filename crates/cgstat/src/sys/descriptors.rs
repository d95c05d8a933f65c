//! Conversions between descriptors and the types that own one.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};

use crate::{Dir, File, Held};

impl<T> Held<T> {
    /// Rebuilds a held file from its descriptor, without a system call. Linux only.
    ///
    /// With `OwnedFd::from(held)`, this lets a caller that holds thousands of files store four
    /// bytes for each.
    #[inline]
    pub fn from_fd(fd: OwnedFd, file: File<T>) -> Self {
        Self { fd, file }
    }
}

/// Takes a descriptor of a directory, such as one that a service manager passed to this process.
/// If it is of anything else, reads fail as [`NotFound`](crate::ErrorKind::NotFound).
impl From<OwnedFd> for Dir {
    #[inline]
    fn from(fd: OwnedFd) -> Self {
        Self { fd }
    }
}

macro_rules! owns_descriptor {
    ($(#[$doc:meta])* $owner:ident $(<$format:ident>)?) => {
        $(#[$doc])*
        impl$(<$format>)? AsFd for $owner$(<$format>)? {
            #[inline]
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.fd.as_fd()
            }
        }

        impl$(<$format>)? AsRawFd for $owner$(<$format>)? {
            #[inline]
            fn as_raw_fd(&self) -> RawFd {
                self.fd.as_raw_fd()
            }
        }

        impl$(<$format>)? IntoRawFd for $owner$(<$format>)? {
            #[inline]
            fn into_raw_fd(self) -> RawFd {
                self.fd.into_raw_fd()
            }
        }

        impl$(<$format>)? From<$owner$(<$format>)?> for OwnedFd {
            #[inline]
            fn from(owner: $owner$(<$format>)?) -> Self {
                owner.fd
            }
        }
    };
}

owns_descriptor!(Held<T>);
owns_descriptor! {
    /// cgstat opens a directory with `O_PATH`: it serves `openat` and `fstat`, but not `getdents`.
    Dir
}
