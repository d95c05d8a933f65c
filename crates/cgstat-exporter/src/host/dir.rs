//! Reads a runtime's files, which are not trusted: no symlink is followed and nothing can block.
//!
//! The calls are rustix's. On a 32-bit system, those of nix fail for a large size, inode number or
//! directory offset, and for a date after 2038.

use std::fmt::Arguments;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, Stat, fstat, open, openat, statat};
use rustix::io::Errno;

use super::fault::Fault;
use super::files::read_whole;

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_PATH_BYTES: usize = 256;
const LISTING_BYTES: usize = 16 << 10;
const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// Two ticks of the slowest clock that the kernel stamps files with.
const FINE_TICK: Duration = Duration::from_millis(20);
/// For filesystems that keep whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// Stands for the state in which a file was last read. The default matches no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(value: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(value) | 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub state: Fingerprint,
    /// A file that changed within this tick of the clock can change again and keep its state.
    pub is_settled: bool,
    pub size: u64,
    /// Unix seconds.
    pub modified: Option<u64>,
    is_regular: bool,
}

impl Stamp {
    fn new(stat: Stat) -> Self {
        Self::at(stat, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    fn at(stat: Stat, now: Duration) -> Self {
        let changed = Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32);
        let tick = if stat.st_ctime_nsec == 0 {
            COARSE_TICK
        } else {
            FINE_TICK
        };
        Self {
            state: Fingerprint::of((
                stat.st_ino,
                stat.st_size,
                stat.st_mtime,
                stat.st_mtime_nsec,
                changed,
                // After a step back, the clock passes the file's time again, and a change at that
                // moment would keep it. So the file is read once more when the moment is over.
                changed > now + tick,
            )),
            is_settled: now.abs_diff(changed) > tick,
            size: stat.st_size as u64,
            modified: stat.st_mtime.try_into().ok(),
            is_regular: FileType::from_raw_mode(stat.st_mode).is_file(),
        }
    }

    /// What to remember, so that an equal state later proves that nothing has changed.
    pub fn proof(&self) -> Fingerprint {
        if self.is_settled {
            self.state
        } else {
            Fingerprint::default()
        }
    }
}

pub struct HostDir(OwnedFd);

impl HostDir {
    /// Opens a root, whose path is the administrator's and may hold symlinks.
    pub fn open(root: &Path) -> Result<Self, Fault> {
        Ok(Self(open(root, DIRECTORY, Mode::empty())?))
    }

    /// The same, except that the last name must not be a symlink.
    pub fn open_real(path: &Path) -> Result<Self, Fault> {
        Ok(Self(open(
            path,
            DIRECTORY | OFlags::NOFOLLOW,
            Mode::empty(),
        )?))
    }

    pub fn child(&self, path: impl AsRef<[u8]>) -> Result<Self, Fault> {
        let step = |from: &Self, name: &[u8]| match name {
            b".." => Err(Fault::Irregular),
            _ => Ok(Self(openat(
                from,
                name,
                DIRECTORY | OFlags::NOFOLLOW,
                Mode::empty(),
            )?)),
        };
        let mut names = (path.as_ref().split(|&byte| byte == b'/')).filter(|name| name != b".");
        let first = step(self, names.next().unwrap_or(b"."))?;
        names.try_fold(first, |dir, name| step(&dir, name))
    }

    /// Changes whenever an entry is added or removed.
    pub fn own_stamp(&self) -> Result<Stamp, Fault> {
        Ok(Stamp::new(fstat(self)?))
    }

    /// One system call. It only tells when to read, so it may pass through a symlink.
    pub fn stamp(&self, path: Arguments<'_>) -> Result<Stamp, Fault> {
        with_path(path, |path| {
            Ok(Stamp::new(statat(self, path, AtFlags::SYMLINK_NOFOLLOW)?))
        })
    }

    pub fn file(&self, path: Arguments<'_>) -> Result<(File, Stamp), Fault> {
        with_path(path, |path| match memchr::memrchr(b'/', path) {
            Some(slash) => self.child(&path[..slash])?.own_file(&path[slash + 1..]),
            None => self.own_file(path),
        })
    }

    fn own_file(&self, name: &[u8]) -> Result<(File, Stamp), Fault> {
        let regular = |stat| {
            Some(Stamp::new(stat))
                .filter(|stamp| stamp.is_regular)
                .ok_or(Fault::Irregular)
        };
        // Merely opening a device can have effects, so look first; and again, in case of a swap.
        regular(statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)?;
        let flags =
            OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = openat(self, name, flags, Mode::empty())?;
        let stamp = regular(fstat(&file)?)?;
        Ok((file.into(), stamp))
    }

    pub fn read(&self, path: Arguments<'_>, contents: &mut Vec<u8>) -> Result<Stamp, Fault> {
        let (file, stamp) = self.file(path)?;
        if stamp.size > MAX_FILE_BYTES {
            return Err(Fault::TooLarge);
        }
        read_whole(&file, MAX_FILE_BYTES, contents)?;
        Ok(stamp)
    }

    /// Reads the file into `contents` and returns true, unless it is as `seen` describes it.
    pub fn read_if_changed(
        &self,
        path: Arguments<'_>,
        seen: &mut Fingerprint,
        contents: &mut Vec<u8>,
    ) -> Result<bool, Fault> {
        let last = std::mem::take(seen);
        if last == self.stamp(path)?.state {
            *seen = last;
            return Ok(false);
        }
        let stamp = self.read(path, contents)?;
        let text = Fingerprint::of(&contents);
        // Until its times can be relied on, a file is known by its contents.
        *seen = if stamp.is_settled { stamp.state } else { text };
        Ok(last != text)
    }

    pub fn for_each_name(&self, mut visit: impl FnMut(&[u8])) -> Result<(), Fault> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut buffer = [MaybeUninit::uninit(); LISTING_BYTES];
        let mut entries = RawDir::new(openat(self, c".", flags, Mode::empty())?, &mut buffer);
        while let Some(entry) = entries.next() {
            // A directory that was removed after it was opened has no more entries.
            if matches!(entry, Err(Errno::NOENT)) {
                break;
            }
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => visit(name),
            }
        }
        Ok(())
    }
}

impl From<HostDir> for OwnedFd {
    fn from(dir: HostDir) -> Self {
        dir.0
    }
}

impl AsFd for HostDir {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn with_path<T>(
    path: Arguments<'_>,
    act: impl FnOnce(&[u8]) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let mut buffer = [0; MAX_PATH_BYTES];
    let mut rest = &mut buffer[..];
    rest.write_fmt(path)?;
    let length = MAX_PATH_BYTES - rest.len();
    act(&buffer[..length])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_that_is_removed_during_its_listing_is_no_fault() {
        let folder = tempfile::tempdir().unwrap();
        File::create(folder.path().join("only")).unwrap();
        let dir = HostDir::open(folder.path()).unwrap();
        let listed = dir.for_each_name(|_| std::fs::remove_dir_all(&folder).unwrap());
        assert!(listed.is_ok() && !folder.path().exists());
    }

    #[test]
    fn a_clock_step_neither_hides_a_change_nor_keeps_a_file_unproven() {
        let stat = fstat(tempfile::tempfile().unwrap()).unwrap();
        let proof = |seconds_later: i64| {
            let now = Duration::from_secs((stat.st_ctime + seconds_later) as u64);
            Stamp::at(stat, now).proof()
        };
        for (earlier, later) in [(-36_000, -10), (10, 36_000)] {
            assert_ne!(proof(earlier), Fingerprint::default());
            assert_eq!(proof(earlier), proof(later));
        }
        assert_ne!(proof(-10), proof(10));
    }
}
