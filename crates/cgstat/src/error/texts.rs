//! The cgroup, the file and the bad word of an error, in one small buffer.

use std::fmt::{self, Write};

use crate::sys;

/// What is left of 120 bytes. From 128, clippy warns of every function that returns the error.
const CAPACITY: usize = 94;
const LONGEST_FILE: usize = 64;
const LONGEST_FOUND: usize = 24;
const GAP: &[u8] = b"...";

const FILE_IS_CUT: u8 = 1;
const FOUND_IS_CUT: u8 = 2;
const FILE_IS_CGROUP: u8 = 4;

/// The three texts in that order. The cgroup gets the room that the others leave, and if the file
/// is the cgroup itself, the two share their bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Texts {
    bytes: [u8; CAPACITY],
    cgroup_end: u8,
    file_start: u8,
    file_end: u8,
    found_end: u8,
    flags: u8,
}

impl Texts {
    /// Keeps the end of `file` and the start of `found`.
    pub(super) fn new(file: &[u8], found: &[u8]) -> Self {
        let mut texts = Self {
            bytes: [0; CAPACITY],
            cgroup_end: 0,
            file_start: 0,
            file_end: 0,
            found_end: 0,
            flags: 0,
        };
        texts.file_end = texts.push(tail(file, LONGEST_FILE));
        if file.len() > LONGEST_FILE {
            texts.flags |= FILE_IS_CUT;
        }
        texts.with_found(found)
    }

    pub(super) fn with_found(mut self, found: &[u8]) -> Self {
        self.found_end = self.file_end;
        self.push(&found[..found.len().min(LONGEST_FOUND)]);
        if found.len() > LONGEST_FOUND {
            self.flags |= FOUND_IS_CUT;
        }
        self
    }

    pub(super) fn with_cgroup(&self, cgroup: &[u8]) -> Self {
        let (file, found) = (self.file(), self.found());
        let mut texts = Self::new(b"", b"");
        texts.flags = self.flags;
        let is_same = match self.is_file_cut() {
            true => cgroup.ends_with(file),
            false => file == b"." || sys::relative(file) == sys::relative(cgroup),
        };
        if is_same {
            texts.flags |= FILE_IS_CGROUP;
        }
        if is_same && cgroup.ends_with(file) {
            let room = CAPACITY - found.len();
            if cgroup.len() > room {
                texts.push(GAP);
            }
            texts.cgroup_end = texts.push(tail(cgroup, room - usize::from(texts.found_end)));
            texts.file_start = texts.cgroup_end - file.len() as u8;
        } else {
            texts.push_path(cgroup, CAPACITY - file.len() - found.len());
            (texts.cgroup_end, texts.file_start) = (texts.found_end, texts.found_end);
            texts.push(file);
        }
        texts.file_end = texts.found_end;
        texts.push(found);
        texts
    }

    /// Appends what fits of `more`, and returns where that ends.
    fn push(&mut self, more: &[u8]) -> u8 {
        let free = &mut self.bytes[usize::from(self.found_end)..];
        let len = more.len().min(free.len());
        free[..len].copy_from_slice(&more[..len]);
        self.found_end += len as u8;
        self.found_end
    }

    /// Appends at most `room` bytes of `path`: the last names that fit whole, and the start of the
    /// one before them. That start is what tells `docker-<ID>.scope` from its siblings:
    /// `.../docker-4f1c09b2e7.../init.scope`.
    fn push_path(&mut self, path: &[u8], room: usize) {
        if path.len() <= room {
            self.push(path);
            return;
        }
        let is_slash = |&byte: &u8| byte == b'/';
        // Each side of the name that is cut needs a gap.
        let Some(room) = room.checked_sub(2 * GAP.len() + 1) else {
            self.push(GAP);
            return;
        };
        let ending = tail(path, room);
        let whole = &ending[ending.iter().position(is_slash).unwrap_or(ending.len())..];
        let before = &path[..path.len() - whole.len()];
        let name_start = before.iter().rposition(is_slash).unwrap_or(0);
        if name_start > 0 {
            self.push(GAP);
        }
        let name = &before[name_start..];
        let start = head(name, room + 1 - whole.len());
        // A letter or two would tell nothing.
        if start.len() == name.len() {
            self.push(name);
        } else if start.len() > GAP.len() {
            self.push(start);
            self.push(GAP);
        } else if name_start == 0 {
            self.push(GAP);
        }
        self.push(whole);
    }

    /// Empty if no cgroup was named.
    pub(super) fn cgroup(&self) -> &[u8] {
        &self.bytes[..self.cgroup_end.into()]
    }

    pub(super) fn file(&self) -> &[u8] {
        &self.bytes[self.file_start.into()..self.file_end.into()]
    }

    pub(super) fn found(&self) -> &[u8] {
        &self.bytes[self.file_end.into()..self.found_end.into()]
    }

    fn is_file_cut(&self) -> bool {
        self.flags & FILE_IS_CUT != 0
    }

    /// Writes the cgroup and the file, as one path where they make one.
    pub(super) fn write_place(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cgroup, file) = (self.cgroup(), self.file());
        write_escaped(f, cgroup)?;
        if self.flags & FILE_IS_CGROUP != 0 {
            return Ok(());
        }
        let is_elsewhere = self.is_file_cut() || sys::path(file).has_root();
        f.write_str(match cgroup {
            [] => "",
            _ if is_elsewhere => ": ",
            [.., b'/'] => "",
            _ => "/",
        })?;
        if self.is_file_cut() {
            f.write_str("...")?;
        }
        write_escaped(f, file)
    }

    pub(super) fn write_found(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.found().is_empty() {
            return f.write_str("nothing");
        }
        f.write_char('"')?;
        write_escaped(f, self.found())?;
        if self.flags & FOUND_IS_CUT != 0 {
            f.write_str("...")?;
        }
        f.write_char('"')
    }
}

/// Whether `byte` is in the middle of a UTF-8 character.
fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// At most the first `most` bytes, without half a character at the end.
fn head(whole: &[u8], most: usize) -> &[u8] {
    let is_boundary = |&end: &usize| !whole.get(end).copied().is_some_and(is_continuation);
    let end = (most.saturating_sub(3)..=most).rfind(is_boundary);
    &whole[..end.unwrap_or(most).min(whole.len())]
}

/// At most the last `most` bytes. Only on Unix may a path start with half a character.
fn tail(whole: &[u8], most: usize) -> &[u8] {
    let mut tail = &whole[whole.len().saturating_sub(most)..];
    while !cfg!(unix) && tail.first().copied().is_some_and(is_continuation) {
        tail = &tail[1..];
    }
    tail
}

/// Escapes whatever could break a log line.
pub(crate) fn write_escaped(f: &mut fmt::Formatter<'_>, text: &[u8]) -> fmt::Result {
    for chunk in text.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() {
                write!(f, "{}", c.escape_debug())?;
            } else {
                f.write_char(c)?;
            }
        }
        write!(f, "{}", chunk.invalid().escape_ascii())?;
    }
    Ok(())
}
