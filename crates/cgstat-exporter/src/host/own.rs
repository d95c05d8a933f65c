//! What the exporter's own process may use, and what it uses.

use std::{fs, io};

use cgstat::{Cgroup, Controller, Dir, ErrorKind, File, Held, Limit, Version, v1, v2};
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::Mode;

use crate::page::page_bytes;

/// The memory limit on the cgroup that this process is in.
#[derive(Default)]
pub struct MemoryLimit {
    /// The contents of `/proc/self/cgroup` for which `place` was found. Finding it is costly: in a
    /// cgroup namespace it can take a search of the host's tree.
    membership: Vec<u8>,
    place: Option<Place>,
}

struct Place {
    dir: Dir,
    version: Version,
    /// How many ancestors are in sight.
    depth: usize,
}

impl MemoryLimit {
    /// The tightest on the cgroup or above it. `memory.high` counts, since past it we would stall.
    /// A cgroup that is out of sight gives an error once, and no limit from then on.
    pub fn read(&mut self) -> io::Result<Limit> {
        let membership = match fs::read("/proc/self/cgroup") {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Limit::Max),
            result => result?,
        };
        if membership != self.membership {
            let found = Place::find();
            if !(found.as_ref()).is_err_and(|error| error.kind() == ErrorKind::Io) {
                (self.membership, self.place) = (membership, None);
            }
            self.place = found?;
        }
        self.place.as_ref().map_or(Ok(Limit::Max), Place::limit)
    }
}

impl Place {
    fn find() -> cgstat::Result<Option<Self>> {
        let own = match Cgroup::current() {
            Err(error) if error.is_absent() => return Ok(None),
            result => result?,
        };
        let place = own.dir(Controller::Memory).map(|(dir, version)| {
            let depth = own.path().components().count() - 1;
            (dir.child("/")).map(|dir| Self {
                dir,
                version,
                depth,
            })
        });
        place.transpose()
    }

    fn limit(&self) -> io::Result<Limit> {
        if self.version == Version::V1 {
            // This one knows even the ancestors that are out of sight.
            let stat = self.dir.read_opt(v1::MEMORY_STAT)?;
            let limit = stat.and_then(|stat| stat.hierarchical_memory_limit());
            return Ok(limit.unwrap_or(Limit::Max));
        }
        let mut tightest = Limit::Max;
        for levels in 0..=self.depth {
            for file in [v2::MEMORY_MAX, v2::MEMORY_HIGH] {
                tightest = tightest.min(self.read_above(levels, file)?);
            }
        }
        Ok(tightest)
    }

    fn read_above(&self, levels: usize, file: File<Limit>) -> io::Result<Limit> {
        let path = "../".repeat(levels) + file.name();
        let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC;
        match openat(&self.dir, path.as_str(), flags, Mode::empty()) {
            Err(Errno::ENOENT) => Ok(Limit::Max),
            opened => Ok(Held::from_fd(opened?, file).read()?),
        }
    }
}

/// The resident bytes that are backed by no file.
pub fn anonymous_bytes() -> Option<usize> {
    let statm = fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = statm.split(' ').skip(1).map(str::parse::<usize>);
    let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
    Some(resident.saturating_sub(shared) * page_bytes())
}

/// The soft limit on open files.
pub fn descriptor_limit() -> usize {
    let soft = getrlimit(Resource::RLIMIT_NOFILE).map(|(soft, _)| usize::try_from(soft));
    soft.ok().and_then(Result::ok).unwrap_or(usize::MAX)
}

/// Hands freed memory back to the kernel. By itself glibc does that only at the end of a heap.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "nix has no safe form of this call")]
pub fn release_free_memory() {
    // SAFETY: it takes no pointer, and locks each heap that it works on.
    unsafe { nix::libc::malloc_trim(0) };
}

#[cfg(not(target_env = "gnu"))]
pub fn release_free_memory() {}
