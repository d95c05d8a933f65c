//! Short strings stored inline.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Text {
    bytes: [u8; Self::CAPACITY],
    len: u8,
}

impl Text {
    const CAPACITY: usize = 63;

    pub(crate) const EMPTY: Self = Self {
        bytes: [0; Self::CAPACITY],
        len: 0,
    };

    /// `None` if `text` is too long.
    pub(crate) const fn new(text: &str) -> Option<Self> {
        Self::EMPTY.join(text)
    }

    /// `None` if the result would be too long.
    const fn join(mut self, more: &str) -> Option<Self> {
        let (_, free) = self.bytes.split_at_mut(self.len as usize);
        let Some((target, _)) = free.split_at_mut_checked(more.len()) else {
            return None;
        };
        // `copy_from_slice` is not const before Rust 1.87.
        let mut index = 0;
        while index < target.len() {
            target[index] = more.as_bytes()[index];
            index += 1;
        }
        self.len += more.len() as u8;
        Some(self)
    }

    /// Fails if the result would be too long.
    pub(crate) fn format(arguments: fmt::Arguments<'_>) -> Result<Self, fmt::Error> {
        let mut text = Self::EMPTY;
        fmt::write(&mut text, arguments).map(|()| text)
    }

    #[inline]
    pub(crate) const fn as_bytes(&self) -> &[u8] {
        self.bytes.split_at(self.len as usize).0
    }

    pub(crate) const fn as_str(&self) -> &str {
        match std::str::from_utf8(self.as_bytes()) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Write for Text {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        *self = self.join(more).ok_or(fmt::Error)?;
        Ok(())
    }
}
