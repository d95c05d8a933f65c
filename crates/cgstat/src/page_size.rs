//! Huge page sizes, which are part of the names of the hugetlb files.

use std::fmt;
use std::str::FromStr;

use crate::names::Expected;
use crate::text::Text;
use crate::{Dir, File, ParseError, Result};

/// The size of a huge page. As text, it is what the kernel writes in file names: `64KB`, `2MB`, `1GB`.
///
/// ```
/// use cgstat::{PageSize, v2};
///
/// let size = PageSize::from_bytes(2 << 20).unwrap();
/// assert_eq!(v2::hugetlb_current(size).name(), "hugetlb.2MB.current");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageSize {
    shift: u8,
}

const UNITS: [(u8, &str); 3] = [(30, "GB"), (20, "MB"), (10, "KB")];

impl PageSize {
    /// `None` unless `bytes` is a power of two, and at least 1,024.
    pub const fn from_bytes(bytes: u64) -> Option<Self> {
        if bytes.is_power_of_two() && bytes >= 1024 {
            Some(Self {
                shift: bytes.trailing_zeros() as u8,
            })
        } else {
            None
        }
    }

    /// The size in bytes.
    pub const fn bytes(self) -> u64 {
        1 << self.shift
    }

    pub(crate) fn of_file(name: &[u8]) -> Option<Self> {
        let name = std::str::from_utf8(name).ok()?;
        let (size, _) = name.strip_prefix("hugetlb.")?.split_once('.')?;
        Self::of_text(size)
    }

    fn of_text(size: &str) -> Option<Self> {
        UNITS.iter().find_map(|(shift, unit)| {
            let count: u64 = size.strip_suffix(unit)?.parse().ok()?;
            Self::from_bytes(count.checked_mul(1 << shift)?)
        })
    }

    pub(crate) fn file<T>(self, suffix: &str) -> File<T> {
        let name = Text::format(format_args!("hugetlb.{self}.{suffix}"));
        File::new(name.expect("the longest such name has 46 bytes").as_str())
    }
}

impl fmt::Display for PageSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fitting = UNITS.into_iter().find(|&(shift, _)| shift <= self.shift);
        let (shift, unit) = fitting.ok_or(fmt::Error)?;
        f.pad(Text::format(format_args!("{}{unit}", self.bytes() >> shift))?.as_str())
    }
}

impl FromStr for PageSize {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = Expected::Form("a power of two followed by KB, MB or GB");
        Self::of_text(text).ok_or_else(|| ParseError::new(expected, text))
    }
}

impl fmt::Debug for PageSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PageSize({self})")
    }
}

impl Dir {
    /// The huge page sizes that this cgroup has `hugetlb.*` files for, smallest first.
    pub fn page_sizes(&self) -> Result<impl Iterator<Item = PageSize> + Clone + use<>> {
        let mut sizes = 0;
        self.for_each_entry(|entry| {
            if !entry.is_dir {
                sizes |= PageSize::of_file(entry.name).map_or(0, PageSize::bytes);
            }
        })?;
        Ok((0..u64::BITS).filter_map(move |shift| PageSize::from_bytes(sizes & (1 << shift))))
    }
}

/// Declares a function for each hugetlb file, from a page size to the file.
macro_rules! hugetlb_files {
    ($($(#[$doc:meta])+ $function:ident: $format:ty = $suffix:literal;)+) => {$(
        #[doc = concat!("`hugetlb.<size>.", $suffix, "`:")]
        $(#[$doc])+
        pub fn $function(size: $crate::PageSize) -> $crate::File<$format> {
            size.file($suffix)
        }
    )+};
}
pub(crate) use hugetlb_files;
