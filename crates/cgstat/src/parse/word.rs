//! One word of a file, and the things that it can be read as.

use crate::text::Text;
use crate::{Error, ErrorKind, Limit, Result};

/// The file and line being scanned.
pub struct Place {
    /// The end of the path: one byte more than an error keeps, so that it can tell it was cut.
    file: [u8; 65],
    len: usize,
    pub(super) line: u32,
}

impl Place {
    #[inline]
    pub(super) fn new(path: &[u8]) -> Self {
        let mut file = [0; 65];
        let len = path.len().min(file.len());
        file[..len].copy_from_slice(&path[path.len() - len..]);
        Self { file, len, line: 1 }
    }

    pub(super) fn file(&self) -> &[u8] {
        &self.file[..self.len]
    }
}

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub(crate) bytes: &'a [u8],
    place: &'a Place,
}

impl<'a> Word<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8], place: &'a Place) -> Self {
        Self { bytes, place }
    }

    #[cold]
    fn error(self, kind: ErrorKind, cause: &'static str) -> Error {
        Error::new(kind, self.place.file(), cause).at(self.place.line, self.bytes)
    }

    #[cold]
    pub(crate) fn malformed(self, cause: &'static str) -> Error {
        self.error(ErrorKind::Malformed, cause)
    }

    #[cold]
    fn too_large(self) -> Error {
        self.error(ErrorKind::Overflow, "expected a smaller number")
    }

    /// The parts before and after the first `separator`.
    #[inline]
    pub(crate) fn split(self, separator: u8) -> Option<(Self, Self)> {
        let index = self.bytes.iter().position(|&byte| byte == separator)?;
        let part = |bytes| Self { bytes, ..self };
        Some((part(&self.bytes[..index]), part(&self.bytes[index + 1..])))
    }

    #[inline]
    pub(crate) fn strip_prefix(self, prefix: &[u8]) -> Option<Self> {
        let bytes = self.bytes.strip_prefix(prefix)?;
        Some(Self { bytes, ..self })
    }

    #[inline]
    pub(crate) fn uint(self) -> Result<u64> {
        digits(self.bytes).ok_or_else(|| self.not_an_integer())
    }

    #[cold]
    fn not_an_integer(self) -> Error {
        let count = self.bytes.iter().take_while(|b| b.is_ascii_digit()).count();
        if count > 0 && digits(&self.bytes[..count]).is_none() {
            self.too_large()
        } else {
            self.malformed("expected an integer")
        }
    }

    #[inline]
    pub(crate) fn uint32(self) -> Result<u32> {
        self.uint()?.try_into().map_err(|_| self.too_large())
    }

    fn negated(self) -> Option<u64> {
        digits(self.bytes.strip_prefix(b"-")?)
    }

    pub(crate) fn int(self) -> Result<i64> {
        let value = match self.negated() {
            Some(magnitude) => -i128::from(magnitude),
            None => self.uint()?.into(),
        };
        value.try_into().map_err(|_| self.too_large())
    }

    /// An amount of memory. The kernel sums it from per-CPU deltas, which can leave it below zero.
    #[inline]
    pub(crate) fn gauge(self) -> Result<u64> {
        match self.negated() {
            Some(_) => Ok(0),
            None => self.uint(),
        }
    }

    #[inline]
    pub(crate) fn limit(self) -> Result<Limit> {
        limit(self.bytes).ok_or_else(|| match self.not_an_integer() {
            error if error.kind() == ErrorKind::Overflow => error,
            _ => self.malformed("expected an integer or \"max\""),
        })
    }

    pub(crate) fn flag(self) -> Result<bool> {
        flag(self.bytes).ok_or_else(|| self.malformed("expected 0 or 1"))
    }

    /// A number such as `87.50`.
    #[inline]
    pub(crate) fn decimal(self) -> Result<f64> {
        let (whole, fraction) = match self.split(b'.') {
            Some((whole, fraction)) => (whole.bytes, fraction.bytes),
            None => (self.bytes, &b"0"[..]),
        };
        let scaled = || {
            let scale = 10_u64.checked_pow(fraction.len().try_into().ok()?)?;
            let whole = digits(whole)?.checked_mul(scale)?;
            Some(whole.checked_add(digits(fraction)?)? as f64 / scale as f64)
        };
        scaled().ok_or_else(|| self.malformed("expected a decimal number"))
    }

    pub(crate) fn text(self) -> Result<Text> {
        match std::str::from_utf8(self.bytes).map(Text::new) {
            Ok(None) => Err(self.error(ErrorKind::Overflow, "expected at most 63 bytes")),
            Ok(Some(text)) if !self.bytes.is_empty() => Ok(text),
            _ => Err(self.malformed("expected text")),
        }
    }
}

/// `None` unless `bytes` is all digits, and fits.
#[inline]
pub(super) fn digits(bytes: &[u8]) -> Option<u64> {
    if bytes.is_empty() {
        return None;
    }
    let digit = |byte: &u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
    // Nineteen digits cannot overflow, so they are spared the slower checked multiplication.
    let (safe, rest) = bytes.split_at(bytes.len().min(19));
    let number = safe
        .iter()
        .try_fold(0, |number, byte| Some(number * 10 + digit(byte)?))?;
    rest.iter().try_fold(number, |number: u64, byte| {
        number.checked_mul(10)?.checked_add(digit(byte)?)
    })
}

#[inline]
pub(super) fn limit(bytes: &[u8]) -> Option<Limit> {
    match bytes {
        b"max" | b"-1" => Some(Limit::Max),
        _ => digits(bytes).map(Limit::from_number),
    }
}

#[inline]
pub(super) fn flag(bytes: &[u8]) -> Option<bool> {
    match bytes {
        b"0" => Some(false),
        b"1" => Some(true),
        _ => None,
    }
}
