//! Limits, and the kernel's several ways of saying that there is none.

use std::fmt;

/// A limit, in the unit of its file.
///
/// The kernel writes "unlimited" as `max`, as `-1`, or as a number near 2<sup>63</sup> that
/// depends on the page size. All of them read as [`Limit::Max`], which sorts above every value, so
/// [`Ord::min`] picks the tighter of two limits.
///
/// ```
/// use cgstat::{Limit, v1};
///
/// let unlimited = v1::MEMORY_LIMIT_IN_BYTES.parse(b"9223372036854771712\n")?;
/// assert_eq!(unlimited, Limit::Max);
/// assert_eq!(unlimited.min(Limit::Value(0)).value(), Some(0));
/// # Ok::<(), cgstat::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Limit<T = u64> {
    /// A real limit. Zero is one too.
    Value(T),
    /// No limit.
    Max,
}

impl<T: Copy> Limit<T> {
    /// The limit, or `None` if there is none.
    pub const fn value(self) -> Option<T> {
        match self {
            Self::Value(value) => Some(value),
            Self::Max => None,
        }
    }

    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Limit<U> {
        self.value().map(convert).map_or(Limit::Max, Limit::Value)
    }
}

impl Limit {
    #[inline]
    pub(crate) fn from_number(number: u64) -> Self {
        Self::on_kernel(number, crate::sys::kernel_is_32_bit)
    }

    /// An unlimited page counter holds `LONG_MAX` bytes on a 64-bit kernel and `LONG_MAX` pages on
    /// a 32-bit one, rounded down to a page or a huge page.
    #[inline]
    fn on_kernel(number: u64, is_32_bit: impl FnOnce() -> bool) -> Self {
        if number >= 1 << 62 || (number >= 1 << 42 && is_32_bit()) {
            Self::Max
        } else {
            Self::Value(number)
        }
    }
}

/// Writes the number, or `max`.
impl<T: fmt::Display> fmt::Display for Limit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => value.fmt(f),
            // `pad` would take a precision meant for the number as a length to cut the word to.
            Self::Max => f.pad_integral(true, "", "max"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_tebibytes_are_unlimited_only_on_a_32_bit_kernel() {
        let number = 8_796_093_018_112;
        assert_eq!(Limit::on_kernel(number, || true), Limit::Max);
        assert_eq!(Limit::on_kernel(number, || false), Limit::Value(number));
        assert_eq!(Limit::on_kernel(64 << 30, || true), Limit::Value(64 << 30));
    }
}
