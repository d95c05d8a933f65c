//! Limits, and the kernel's several ways of saying that there is none.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::ParseError;
use crate::names::Expected;

/// A limit, in the unit of its file.
///
/// The kernel writes "unlimited" as `max`, as `-1`, or as a number near 2<sup>63</sup> that
/// depends on the page size. All of them read as [`Limit::Max`], which sorts above every value, so
/// [`min`](Self::min) picks the tighter of two limits.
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
    /// The limit, or `None` if there is none. [`Limit::from`] is the way back.
    // `From<Limit<T>> for Option<T>` would make `let x: Option<_> = limit.into()` ambiguous.
    pub const fn value(self) -> Option<T> {
        match self {
            Self::Value(value) => Some(value),
            Self::Max => None,
        }
    }
}

impl<T> Limit<T> {
    /// Whether there is no limit.
    pub const fn is_max(&self) -> bool {
        matches!(self, Self::Max)
    }

    /// Converts the value, such as to another unit. No limit stays no limit.
    ///
    /// ```
    /// use cgstat::Limit;
    ///
    /// assert_eq!(Limit::Value(3 << 20).map(|bytes: u64| bytes >> 20), Limit::Value(3));
    /// ```
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Limit<U> {
        match self {
            Self::Value(value) => Limit::Value(convert(value)),
            Self::Max => Limit::Max,
        }
    }

    /// The limit, or `unlimited` if there is none.
    pub fn unwrap_or(self, unlimited: T) -> T {
        self.unwrap_or_else(|| unlimited)
    }

    /// The limit, or the result of `unlimited` if there is none.
    pub fn unwrap_or_else(self, unlimited: impl FnOnce() -> T) -> T {
        match self {
            Self::Value(value) => value,
            Self::Max => unlimited(),
        }
    }
}

impl<T: PartialOrd> Limit<T> {
    /// The tighter of two limits. Unlike [`Ord::min`], it works for `Limit<f64>`. If neither is
    /// tighter, as with a NaN, it is `self`.
    ///
    /// ```
    /// use cgstat::Limit;
    ///
    /// assert_eq!(Limit::Max.min(Limit::Value(1.5)), Limit::Value(1.5));
    /// ```
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    /// The looser of two limits. Unlike [`Ord::max`], it works for `Limit<f64>`. If neither is
    /// looser, as with a NaN, it is `other`.
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        if other < self { self } else { other }
    }
}

// One `From<T>` for every `T` would make `Limit::from(limit)` ambiguous.
macro_rules! from_value {
    ($($type:ty),+) => {$(
        /// Always a [`Limit::Value`], however large.
        impl From<$type> for Limit<$type> {
            fn from(value: $type) -> Self {
                Self::Value(value)
            }
        }
    )+};
}

from_value!(u64, f64, Duration);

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

/// Reads what `Display` writes. For the contents of a file, with the kernel's other ways of saying
/// "unlimited", use [`File::parse`](crate::File::parse).
impl<T: FromStr> FromStr for Limit<T> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text == "max" {
            return Ok(Self::Max);
        }
        let expected = Expected::Form("a number in range or \"max\"");
        let value = text.parse().map_err(|_| ParseError::new(expected, text))?;
        Ok(Self::Value(value))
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
