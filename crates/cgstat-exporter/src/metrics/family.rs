//! What is known of a family before any value is read.

use std::time::Duration;

use super::Collector;
use crate::model::Needs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
}

impl Kind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
        }
    }
}

/// How a sample's integer becomes its value. Integers keep the kernel's counters exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    Whole,
    /// An `i64`, stored with `cast_unsigned`.
    Signed,
    Millionths,
    /// A duration, as [`pack_time`] stores it.
    Seconds,
}

/// Marks a packed time as microseconds.
const COARSE: u64 = 1 << 63;

/// Nanoseconds while they fit. A large host runs up that much CPU time in a year or two.
pub fn pack_time(time: Duration) -> u64 {
    match u64::try_from(time.as_nanos()) {
        Ok(nanoseconds) if nanoseconds < COARSE => nanoseconds,
        _ => {
            COARSE
                | u64::try_from(time.as_micros())
                    .unwrap_or(u64::MAX)
                    .min(COARSE - 1)
        }
    }
}

pub fn unpack_time(packed: u64) -> Duration {
    match packed.checked_sub(COARSE) {
        Some(microseconds) => Duration::from_micros(microseconds),
        None => Duration::from_nanos(packed),
    }
}

#[derive(Debug)]
pub struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    pub scale: Scale,
    /// `None` for a family that several collectors fill, or that is always there.
    pub collector: Option<Collector>,
    /// Labels beyond those of the cgroup or machine that a sample is about.
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "read by the reference's generator")
    )]
    pub labels: &'static [&'static str],
    pub needs: Needs,
    pub help: &'static str,
}

/// Declares `Family` from blocks of
/// `collector => { Variant: Kind Scale "name" [labels] {needs} "help"; }`.
macro_rules! families {
    ($($collector:expr => {
        $($variant:ident: $kind:ident $scale:ident $name:literal [$($label:literal),*]
            {$($need:ident)*} $help:literal;)*
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Family { $($($variant,)*)* }

        impl Family {
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            pub fn definition(self) -> &'static $crate::metrics::Definition {
                static DEFINITIONS: [$crate::metrics::Definition; Family::ALL.len()] = [$($(
                    $crate::metrics::Definition {
                        name: $name,
                        kind: $crate::metrics::Kind::$kind,
                        scale: $crate::metrics::Scale::$scale,
                        collector: $collector,
                        labels: &[$($label),*],
                        needs: $crate::model::Needs::of(&[$($crate::model::Need::$need),*]),
                        help: $help,
                    },
                )*)*];
                &DEFINITIONS[self as usize]
            }
        }
    };
}
pub(super) use families;
