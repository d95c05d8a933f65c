//! The words that enums are written as, and the error for text that is not a value.

use std::fmt::{self, Write};

use crate::text::Text;
use crate::{ErrorKind, Mode, Part, Setting, Version};

/// Why [`str::parse`] could not make one of this crate's values. It does not allocate.
///
/// ```
/// let error = "v3".parse::<cgstat::Mode>().unwrap_err();
/// assert_eq!(error.to_string(), r#"expected one of "v1", "v2", "hybrid", found "v3""#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    expected: Expected,
    /// As much of the text's start as fits.
    found: Text,
    is_cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expected {
    /// A description, such as `a number`.
    Form(&'static str),
    OneOf(&'static [&'static str]),
}

impl ParseError {
    #[cold]
    pub(crate) fn new(expected: Expected, text: &str) -> Self {
        let mut found = Text::EMPTY;
        let is_cut = text.chars().try_for_each(|c| found.write_char(c)).is_err();
        Self {
            expected,
            found,
            is_cut,
        }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Form(form) => f.write_str(form),
            Self::OneOf(names) => names.iter().enumerate().try_for_each(|(index, name)| {
                let before = if index == 0 { "one of" } else { "," };
                write!(f, "{before} {name:?}")
            }),
        }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ellipsis = if self.is_cut { "..." } else { "" };
        let (expected, found) = (self.expected, self.found);
        write!(f, "expected {expected}, found {found:?}{ellipsis}")
    }
}

impl std::error::Error for ParseError {}

/// Gives an enum `name`, `Display`, `FromStr` and its serialized form, from one list of words.
/// A word after `|` is accepted, but never written.
macro_rules! names {
    ($(#[$doc:meta])+ $type:ident { $($variant:ident = $name:literal $(| $alias:literal)*,)+ }) => {
        impl $type {
            $(#[$doc])+
            ///
            /// `Display` writes it, and `FromStr` reads it.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            #[inline]
            pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
                $(if name == $name.as_bytes() $(|| name == $alias.as_bytes())* {
                    return Some(Self::$variant);
                })+
                None
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::ParseError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let expected = $crate::names::Expected::OneOf(&[$($name,)+]);
                Self::from_name(text.as_bytes()).ok_or_else(|| $crate::ParseError::new(expected, text))
            }
        }

        #[cfg(feature = "serde")]
        $crate::serialize::as_text!($type);
    };
}
pub(crate) use names;

names! {
    /// `v1`, `v2` or `hybrid`.
    Mode {
        V1 = "v1",
        V2 = "v2",
        Hybrid = "hybrid",
    }
}

names! {
    /// `v1` or `v2`.
    Version {
        V1 = "v1",
        V2 = "v2",
    }
}

names! {
    /// A word for a log field or a label, such as `not_found`.
    ErrorKind {
        NotFound = "not_found",
        Removed = "removed",
        Unsupported = "unsupported",
        PermissionDenied = "permission_denied",
        Empty = "empty",
        Malformed = "malformed",
        Overflow = "overflow",
        InvalidPath = "invalid_path",
        Io = "io",
        InvalidInput = "invalid_input",
    }
}

names! {
    /// A word for a log field, a label or a setting, such as `memory_max`.
    Setting {
        Host = "host",
        MemoryMax = "memory_max",
        MemoryHigh = "memory_high",
        MemoryAndSwap = "memory_and_swap",
        CpuQuota = "cpu_quota",
        Cpuset = "cpuset",
        Affinity = "affinity",
    }
}

names! {
    /// A word for a log field, a label or a setting, such as `memory`.
    Part {
        Memory = "memory",
        Cpu = "cpu",
        Io = "io",
        Pids = "pids",
        Pressure = "pressure",
        Budget = "budget",
        Throttling = "throttling",
    }
}

#[cfg(all(target_os = "linux", not(cgstat_portable)))]
mod waiting {
    use crate::wait::{Emptied, Resource};

    names! {
        /// `empty` or `removed`.
        Emptied {
            Empty = "empty",
            Removed = "removed",
        }
    }

    names! {
        /// `cpu`, `memory` or `io`.
        Resource {
            Cpu = "cpu",
            Memory = "memory",
            Io = "io",
        }
    }
}
