//! Tells which files are opened below a folder.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// Sees every process, so no other test may use the folder.
pub struct Opens {
    inotify: OwnedFd,
    folders: HashMap<i32, PathBuf>,
}

impl Opens {
    /// Covers the folders that are there now.
    pub fn below(top: &Path) -> Self {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        let (mut folders, mut left) = (HashMap::new(), vec![top.to_owned()]);
        while let Some(folder) = left.pop() {
            let entries = fs::read_dir(&folder).unwrap().map(Result::unwrap);
            let inner = entries.filter(|it| it.file_type().unwrap().is_dir());
            left.extend(inner.map(|it| it.path()));
            let watch = inotify::add_watch(&inotify, &folder, WatchFlags::OPEN).unwrap();
            folders.insert(watch, folder);
        }
        let opens = Self { inotify, folders };
        // Listing the folders has opened them.
        opens.take_where(|_| true);
        opens
    }

    /// The files, but not the folders, that were opened since the last call.
    pub fn take(&self) -> BTreeSet<PathBuf> {
        self.take_where(|flags| !flags.contains(ReadFlags::ISDIR))
    }

    /// Whether any of the folders was opened since the last call.
    pub fn was_listed(&self) -> bool {
        !(self.take_where(|flags| flags.contains(ReadFlags::ISDIR))).is_empty()
    }

    fn take_where(&self, is_wanted: fn(ReadFlags) -> bool) -> BTreeSet<PathBuf> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut files = BTreeSet::new();
        while let Ok(event) = events.next() {
            assert!(!event.events().contains(ReadFlags::QUEUE_OVERFLOW));
            if is_wanted(event.events()) {
                let name = event.file_name().unwrap_or_default().to_str().unwrap();
                files.insert(self.folders[&event.wd()].join(name));
            }
        }
        files
    }

    /// Their names alone, in order and with spaces between.
    pub fn take_names(&self) -> String {
        let files = self.take();
        let names = files.iter().map(|it| it.file_name().unwrap());
        let names: BTreeSet<_> = names.map(|it| it.to_str().unwrap()).collect();
        Vec::from_iter(names).join(" ")
    }
}
