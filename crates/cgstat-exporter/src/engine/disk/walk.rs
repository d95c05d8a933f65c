//! Adds up a folder as `du -x` does, a slice at a time.
//!
//! A slice has three descriptors open however deep the tree is, and none stays open between slices,
//! so a walk that rests keeps no mount busy.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use cgstat::Device;
use rustix::fs::{FileType, Mode, OFlags, RawDir, SeekFrom, openat, seek};

use super::links::Links;
use crate::host::{Boundary, Fault, FileFacts, open_place, optional};
use crate::runtimes::disk::Folder;

/// Ends a slice early on a slow disk.
const MAX_SLICE_TIME: Duration = Duration::from_millis(500);
/// What entering and leaving a directory costs, counted in files.
const DIRECTORY_WORK: usize = 5;
const LISTING_BYTES: usize = 8 << 10;
/// A level lists so many bytes of subdirectories' names ahead; below so many levels, only one name.
const NAMES_AHEAD_BYTES: usize = 4 << 10;
const LEVELS_THAT_LIST_AHEAD: usize = 32;
/// For the way from the top down to the current directory.
const MAX_WAY_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The space that is taken.
    pub bytes: u64,
    pub inodes: u64,
    /// The sum of the files' lengths, if the folder names the files that count.
    pub length: u64,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.inodes = self.inodes.saturating_add(other.inodes);
        self.length = self.length.saturating_add(other.length);
    }
}

/// One directory on the way down.
struct Level {
    inode: u64,
    /// Where its listing goes on. `None` at its end.
    position: Option<u64>,
    /// Where its subdirectories start in [`Walk::names`]. The name before that is its own.
    names_from: usize,
}

#[derive(Default)]
pub struct Walk {
    /// Known from the first slice on.
    device: Option<Device>,
    levels: Vec<Level>,
    /// Subdirectories that are being visited or wait for it, each followed by a slash.
    names: Vec<u8>,
    totals: Totals,
    links: Links,
}

/// The directory of the last level.
struct Here {
    place: OwnedFd,
    /// Open while its offset is the level's position.
    listing: Option<OwnedFd>,
}

impl Here {
    fn new(place: OwnedFd) -> Self {
        let listing = None;
        Self { place, listing }
    }
}

impl Walk {
    /// Looks at about `work` files, and takes them off it. Gives the totals once the walk is over.
    pub fn advance(&mut self, folder: &Folder, work: &mut usize) -> Result<Option<Totals>, Fault> {
        let (started, mut boundary) = (Instant::now(), Boundary::default());
        // Finding the way back costs as much as it is long, so a deep walk gets longer slices.
        *work = (*work).max(self.levels.len() * DIRECTORY_WORK);
        let mut here = self.find_way_back(folder, &mut boundary)?;
        let deadline = Instant::now() + MAX_SLICE_TIME.max(started.elapsed());
        while let Some(level) = self.levels.last() {
            if *work == 0 || Instant::now() > deadline {
                return Ok(None);
            }
            let waiting = self.names.len() - level.names_from;
            let spent = if level.position.is_some() && waiting < self.room_for_names() {
                self.list(&mut here, folder)?
            } else if waiting > 0 {
                self.descend(&mut here, &mut boundary)?;
                DIRECTORY_WORK
            } else if self.has_nothing_left_above() {
                break;
            } else if self.ascend(&mut here)? {
                0
            } else {
                here = self.find_way_back(folder, &mut boundary)?;
                self.levels.len()
            };
            *work = work.saturating_sub(spent);
        }
        let (bytes, inodes) = self.links.totals();
        let mut totals = self.totals;
        totals.add(Totals {
            bytes,
            inodes,
            length: 0,
        });
        Ok(Some(totals))
    }

    pub fn kept_bytes(&self) -> usize {
        self.names.len() + size_of_val(&self.levels[..]) + self.links.kept_bytes()
    }

    fn room_for_names(&self) -> usize {
        match self.levels.len() <= LEVELS_THAT_LIST_AHEAD {
            true => NAMES_AHEAD_BYTES,
            false => 1,
        }
    }

    /// Opens the last level from the top. Levels that were moved or removed meanwhile are given up.
    fn find_way_back(&mut self, folder: &Folder, boundary: &mut Boundary) -> Result<Here, Fault> {
        let mut place = OwnedFd::from(folder.open()?);
        let top = FileFacts::of(&place, b"")?;
        if !self.is_level(0, &top) {
            *self = Self::default();
            self.device = Some(top.device);
            self.begin_level(&top);
            if folder.files.is_none() {
                self.count(&top);
            }
        }
        for depth in 1..self.levels.len() {
            let end = self.levels[depth].names_from;
            match self.enter(&place, end, boundary)? {
                Some((next, facts)) if self.is_level(depth, &facts) => place = next,
                _ => {
                    self.levels.truncate(depth);
                    self.names.truncate(self.start_of_name(end));
                    break;
                }
            }
        }
        Ok(Here::new(place))
    }

    fn is_level(&self, depth: usize, facts: &FileFacts) -> bool {
        let inode = self.levels.get(depth).map(|level| level.inode);
        (self.device, inode) == (Some(facts.device), Some(facts.inode))
    }

    fn begin_level(&mut self, facts: &FileFacts) {
        self.levels.push(Level {
            inode: facts.inode,
            position: Some(0),
            names_from: self.names.len(),
        });
    }

    fn start_of_name(&self, end: usize) -> usize {
        memchr::memrchr(b'/', &self.names[..end - 1]).map_or(0, |slash| slash + 1)
    }

    /// Opens the name that ends at `end`, if it still is a directory of this filesystem.
    fn enter(
        &self,
        parent: impl AsFd,
        end: usize,
        boundary: &mut Boundary,
    ) -> Result<Option<(OwnedFd, FileFacts)>, Fault> {
        let name = &self.names[self.start_of_name(end)..end - 1];
        let Some(place) = optional(boundary.open(parent, name))?.flatten() else {
            return Ok(None);
        };
        let facts = optional(FileFacts::of(&place, b""))?;
        let is_ours = |it: &FileFacts| it.kind.is_dir() && Some(it.device) == self.device;
        Ok(facts.filter(is_ours).map(|facts| (place, facts)))
    }

    fn descend(&mut self, here: &mut Here, boundary: &mut Boundary) -> Result<(), Fault> {
        if self.names.len() + size_of_val(&self.levels[..]) > MAX_WAY_BYTES {
            return Err(Fault::TooLarge);
        }
        match self.enter(&here.place, self.names.len(), boundary)? {
            Some((place, facts)) => {
                *here = Here::new(place);
                self.count(&facts);
                self.begin_level(&facts);
            }
            None => self.names.truncate(self.start_of_name(self.names.len())),
        }
        Ok(())
    }

    /// Most trees are small, and climbing out of them is a good part of their cost.
    fn has_nothing_left_above(&self) -> bool {
        let is_finished = |[level, below]: &[Level; 2]| {
            level.position.is_none() && self.start_of_name(below.names_from) == level.names_from
        };
        self.levels.len() <= LEVELS_THAT_LIST_AHEAD && self.levels.array_windows().all(is_finished)
    }

    /// False if the directory has been moved, so that its parent is no longer the level above.
    fn ascend(&mut self, here: &mut Here) -> Result<bool, Fault> {
        self.levels.pop();
        let Some(depth) = self.levels.len().checked_sub(1) else {
            return Ok(true);
        };
        self.names.truncate(self.start_of_name(self.names.len()));
        let Some(parent) = optional(open_place(&here.place, b".."))? else {
            return Ok(false);
        };
        *here = Here::new(parent);
        let facts = optional(FileFacts::of(&here.place, b""))?;
        Ok(facts.is_some_and(|facts| self.is_level(depth, &facts)))
    }

    /// Counts the files among the next entries and notes the directories. Gives the work done.
    fn list(&mut self, here: &mut Here, folder: &Folder) -> Result<usize, Fault> {
        let depth = self.levels.len() - 1;
        let listing = match here.listing.take() {
            Some(listing) => listing,
            None => {
                let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
                let opened = openat(&here.place, c".", flags, Mode::empty());
                let Some(listing) = optional(opened.map_err(Fault::from))? else {
                    self.levels[depth].position = None;
                    return Ok(1);
                };
                if let Some(position @ 1..) = self.levels[depth].position {
                    seek(&listing, SeekFrom::Start(position))?;
                }
                listing
            }
        };
        let mut buffer = [MaybeUninit::uninit(); LISTING_BYTES];
        let (mut entries, mut work) = (RawDir::new(&listing, &mut buffer), 0);
        loop {
            work += 1;
            // A directory that has been removed cannot be listed, and is empty.
            let entry = optional(entries.next().transpose().map_err(Fault::from))?.flatten();
            self.levels[depth].position = entry.as_ref().map(|it| it.next_entry_cookie());
            let Some(entry) = entry else { return Ok(work) };
            let name = entry.file_name().to_bytes();
            if !matches!(name, b"." | b"..") {
                self.visit(&listing, name, entry.file_type(), folder)?;
            }
            if entries.is_buffer_empty() {
                break;
            }
            if self.names.len() - self.levels[depth].names_from >= self.room_for_names() {
                return Ok(work);
            }
        }
        here.listing = Some(listing);
        Ok(work)
    }

    fn visit(
        &mut self,
        dir: &OwnedFd,
        name: &[u8],
        kind: FileType,
        folder: &Folder,
    ) -> Result<(), Fault> {
        if let Some(files) = &folder.files {
            if !kind.is_dir()
                && files.has_name(name)
                && let Some(facts) = optional(FileFacts::of(dir, name))?
                && facts.kind.is_file()
                && files.owner.is_none_or(|owner| owner == facts.owner)
            {
                self.totals.length = self.totals.length.saturating_add(facts.length);
                self.count(&facts);
            }
            return Ok(());
        }
        // A directory may be a mount point, so it is not looked at until it has been entered.
        if !kind.is_dir() {
            let Some(facts) = optional(FileFacts::of(dir, name))? else {
                return Ok(());
            };
            if !facts.kind.is_dir() {
                if !facts.is_mount && Some(facts.device) == self.device {
                    self.count(&facts);
                }
                return Ok(());
            }
        }
        self.names.extend_from_slice(name);
        self.names.push(b'/');
        Ok(())
    }

    fn count(&mut self, facts: &FileFacts) {
        if facts.links > 1 && !facts.kind.is_dir() {
            return self.links.count(facts.inode, facts.links, facts.bytes);
        }
        self.totals.add(Totals {
            bytes: facts.bytes,
            inodes: 1,
            length: 0,
        });
    }
}
