//! Telling a directory from another that is later made at the same path.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

#[derive(Clone, Debug)]
pub struct Identity {
    number: u64,
    /// ext4, UFS and others give a new directory the number of one just removed, unless that is
    /// still open. APFS and NTFS do not, so macOS and Windows spend no descriptor on this.
    _open: Option<Arc<fs::File>>,
}

impl Identity {
    pub(super) fn of(dir: &Path) -> io::Result<Self> {
        let reuses_numbers = cfg!(all(unix, not(target_vendor = "apple")));
        let open = reuses_numbers.then(|| fs::File::open(dir)).transpose()?;
        Ok(Self {
            number: number_at(dir)?,
            _open: open.map(Arc::new),
        })
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }
}

/// The inode number.
#[cfg(unix)]
pub(super) fn number_at(dir: &Path) -> io::Result<u64> {
    Ok(std::os::unix::fs::MetadataExt::ino(&fs::metadata(dir)?))
}

/// The file ID. The time of creation would not do: Windows passes it on to a new file that takes
/// the name of one just removed.
#[cfg(windows)]
#[expect(unsafe_code, reason = "std's `file_index` is unstable")]
pub(super) fn number_at(dir: &Path) -> io::Result<u64> {
    use std::os::windows::fs::OpenOptionsExt;
    use std::os::windows::io::{AsRawHandle, RawHandle};

    /// `BY_HANDLE_FILE_INFORMATION`, which ends with the high and the low half of the ID.
    type Information = [u32; 13];

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetFileInformationByHandle(file: RawHandle, information: *mut Information) -> i32;
    }

    /// Without it, a directory cannot be opened.
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;

    let dir = fs::OpenOptions::new()
        .access_mode(0)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(dir)?;
    let mut information = Information::default();
    // SAFETY: the handle is open, and `information` has the structure's size and alignment.
    if unsafe { GetFileInformationByHandle(dir.as_raw_handle(), &mut information) } == 0 {
        return Err(io::Error::last_os_error());
    }
    let [.., high, low] = information;
    Ok((u64::from(high) << 32) | u64::from(low))
}

/// A hash of the path and of the time of creation, which is all that std has here.
#[cfg(not(any(unix, windows)))]
pub(super) fn number_at(dir: &Path) -> io::Result<u64> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    let created = fs::metadata(dir)?.created().ok();
    Ok(BuildHasherDefault::<DefaultHasher>::new().hash_one((dir, created)))
}
