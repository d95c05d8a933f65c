//! Lines and words through a rolling window, so that neither files nor lines have to fit a buffer.

use super::Plain;
use super::word::{Place, Word};
#[cfg(feature = "fake")]
use crate::fake::disk::pread;
use crate::file::Delivery;
#[cfg(not(feature = "fake"))]
use crate::sys::pread;
use crate::text::Text;
use crate::{Error, ErrorKind, Result, sys};

const WINDOW: usize = 4096;

/// Bytes past the window that may be loaded, though they mean nothing.
const SLACK: usize = 64;

/// Twice the longest list that a kernel can write (2^22 pids). It ends a read of `/dev/zero`.
const LONGEST_FILE: usize = 64 << 20;

/// How much survives of a word that is longer than the window.
const KEPT_OF_LONG_WORD: usize = 64;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub enum Source<'a> {
    Owned(sys::Fd),
    Borrowed(sys::BorrowedFd<'a>),
    Bytes(&'a [u8]),
    /// Contents, and the sizes of the pieces in which they arrive.
    #[cfg(any(test, fuzzing))]
    Chunks(&'a [u8], &'a [usize]),
}

impl<'a> Source<'a> {
    #[inline]
    pub(crate) fn borrowed(fd: &'a sys::Fd) -> Self {
        Self::Borrowed(sys::borrow(fd))
    }

    #[inline]
    pub(super) fn read_at(&self, buffer: &mut [u8], offset: usize) -> Result<usize, sys::Errno> {
        let rest = match self {
            Self::Owned(fd) => return pread(sys::borrow(fd), buffer, offset),
            &Self::Borrowed(fd) => return pread(fd, buffer, offset),
            Self::Bytes(bytes) => &bytes[offset..],
            #[cfg(any(test, fuzzing))]
            Self::Chunks(bytes, sizes) => {
                &bytes[offset..bytes.len().min(offset + sizes[offset % sizes.len()])]
            }
        };
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        Ok(len)
    }
}

/// Whether a read of `count` bytes into `buffer` reached the end of the file.
///
/// A short read that stops inside a line is not trusted: imitations of cgroupfs may stop anywhere.
#[inline]
pub(super) fn is_end(delivery: Delivery, buffer: &[u8], count: usize) -> bool {
    count == 0
        || (delivery == Delivery::Whole && count < buffer.len() && buffer[count - 1] == b'\n')
}

/// A failed read looks like the end of the file until [`Scanner::check`] is called, which must
/// happen before anything that was scanned is handed out.
pub struct Scanner<'a> {
    source: Source<'a>,
    delivery: Delivery,
    place: Place,
    /// Whether the words of the current line have been offered to the caller.
    in_line: bool,
    at_end: bool,
    failure: Option<sys::Errno>,
    offset: usize,
    start: usize,
    end: usize,
    buffer: [u8; WINDOW + SLACK],
}

impl<'a> Scanner<'a> {
    /// Call [`Self::begin`] next. It is a step of its own so that the window is built in place.
    #[inline]
    pub(super) fn new(source: Source<'a>, name: &[u8], delivery: Delivery) -> Self {
        Self {
            source,
            delivery,
            place: Place::new(name),
            in_line: false,
            at_end: false,
            failure: None,
            offset: 0,
            start: 0,
            end: 0,
            buffer: [0; WINDOW + SLACK],
        }
    }

    /// Reads the first window.
    #[inline]
    pub(super) fn begin(&mut self) {
        while self.end < BYTE_ORDER_MARK.len() && self.fill() {}
        if self.buffer.starts_with(BYTE_ORDER_MARK) {
            self.start = BYTE_ORDER_MARK.len();
        }
    }

    /// Reports a failed read, once.
    #[inline]
    pub(crate) fn check(&mut self) -> Result<()> {
        let Some(errno) = self.failure.take() else {
            return Ok(());
        };
        self.start = self.end;
        Err(Error::os(errno, self.place.file()))
    }

    /// Moves the unread bytes to the front and reads more behind them. False at the end.
    fn fill(&mut self) -> bool {
        if self.at_end {
            return false;
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        let free = &mut self.buffer[self.end..WINDOW];
        let read = match self.offset {
            ..LONGEST_FILE => self.source.read_at(free, self.offset),
            _ => Err(sys::TOO_LARGE),
        };
        self.failure = read.err();
        let count = read.unwrap_or(0);
        self.at_end = is_end(self.delivery, free, count);
        self.offset += count;
        self.end += count;
        count > 0
    }

    /// Skips bytes while `skip` holds, and returns the one that it stops at.
    #[inline]
    fn skip_while(&mut self, skip: impl Fn(u8) -> bool) -> Option<u8> {
        loop {
            let unread = &self.buffer[self.start..self.end];
            if let Some(index) = unread.iter().position(|&byte| !skip(byte)) {
                self.start += index;
                return Some(unread[index]);
            }
            self.start = self.end;
            if !self.fill() {
                return None;
            }
        }
    }

    /// Drops what is left of this line and moves to the next that is not blank. False at the end.
    #[inline]
    pub(crate) fn next_line(&mut self) -> bool {
        if self.in_line {
            self.skip_while(|byte| byte != b'\n');
        }
        loop {
            let next = self.skip_while(is_blank);
            if next != Some(b'\n') {
                self.in_line = next.is_some();
                return self.in_line;
            }
            self.start += 1;
            self.place.line += 1;
        }
    }

    /// Moves to the first line of a file that must have one.
    #[inline]
    pub(crate) fn first_line(&mut self) -> Result<()> {
        if self.next_line() {
            return Ok(());
        }
        let file = self.place.file();
        Err(Error::new(ErrorKind::Empty, file, "the file is empty"))
    }

    /// Whether the current line has another word.
    #[inline]
    pub(crate) fn has_word(&mut self) -> bool {
        self.in_line && self.skip_while(is_blank).is_some_and(|byte| byte != b'\n')
    }

    /// Moves to the next word, on this line or a later one. False at the end.
    #[inline]
    pub(crate) fn seek_word(&mut self) -> bool {
        self.has_word() || self.next_line()
    }

    /// Takes the next word of this line, which is empty if the line has no more.
    #[inline]
    pub(crate) fn word(&mut self) -> Word<'_> {
        self.take_until(|_| false)
    }

    /// Takes the next item of a list that is separated by commas.
    pub(crate) fn item(&mut self) -> Word<'_> {
        self.take_until(|byte| byte == b',')
    }

    #[inline]
    fn take_until(&mut self, is_separator: impl Fn(u8) -> bool) -> Word<'_> {
        self.skip_while(is_blank);
        let is_boundary = |&byte: &u8| is_blank(byte) || byte == b'\n' || is_separator(byte);
        let mut len = 0;
        let separated = loop {
            let unseen = &self.buffer[self.start + len..self.end];
            if let Some(index) = unseen.iter().position(is_boundary) {
                len += index;
                break is_separator(unseen[index]);
            }
            len += unseen.len();
            if len == WINDOW {
                // No number, key or name holds this byte, so the stump cannot pass for one.
                self.buffer[KEPT_OF_LONG_WORD] = 0xff;
                len = KEPT_OF_LONG_WORD + 1;
                self.end = len;
            }
            if !self.fill() {
                break false;
            }
        };
        let start = self.start;
        self.start += len + usize::from(separated);
        Word::new(&self.buffer[start..start + len], &self.place)
    }

    /// Fails if the line goes on.
    #[inline]
    pub(crate) fn end_of_line(&mut self) -> Result<()> {
        match self.word() {
            word if word.bytes.is_empty() => Ok(()),
            word => Err(word.malformed("expected the end of the line")),
        }
    }

    /// Takes the next word as a name.
    pub(crate) fn text(&mut self) -> Result<Text> {
        self.word().text()
    }

    /// Takes the line that was just moved to, if `parse` matches all of it. Otherwise takes nothing.
    #[inline(always)]
    pub(crate) fn plain_line<T>(
        &mut self,
        parse: impl FnOnce(&mut Plain<'_>) -> Option<T>,
    ) -> Option<T> {
        let unread = &self.buffer[self.start..self.end];
        let mut line = Plain { rest: unread };
        let value = parse(&mut line)?;
        line.literal(b"\n")?;
        self.skip_lines(1, unread.len() - line.rest.len());
        Some(value)
    }

    /// The buffer from the next unread byte on, and how many of those bytes come from the file.
    #[inline]
    pub(super) fn unread(&self) -> (&[u8], usize) {
        (&self.buffer[self.start..], self.end - self.start)
    }

    /// Passes over whole lines that were parsed straight from [`Self::unread`].
    #[inline]
    pub(super) fn skip_lines(&mut self, lines: u32, bytes: usize) {
        self.start += bytes;
        self.place.line += lines;
        self.in_line = false;
    }
}

#[inline]
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}
