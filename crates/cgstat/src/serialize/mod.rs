//! The `serde` feature. The guide's page on exporting describes the shapes, which are a promise.

mod plain;
mod stats;
mod views;
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
mod waiting;

use std::path::Path;
use std::time::Duration;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::Error;

/// Something that an accessor returns, and how it is written as a field of a record.
pub(crate) trait Field {
    /// `None` leaves the field out.
    fn form(self) -> Option<impl Serialize>;
}

impl<T: Field> Field for Option<T> {
    fn form(self) -> Option<impl Serialize> {
        self?.form()
    }
}

impl Field for Duration {
    fn form(self) -> Option<impl Serialize> {
        Some(seconds(self))
    }
}

/// A cgroup's name may be any bytes, and that must not cost the figures beside it.
impl Field for &Path {
    fn form(self) -> Option<impl Serialize> {
        Some(self.to_string_lossy())
    }
}

/// Makes types fields as they are.
macro_rules! field {
    ($($type:ty),+) => {$(
        impl $crate::serialize::Field for $type {
            fn form(self) -> Option<impl serde::Serialize> {
                Some(self)
            }
        }
    )+};
}
pub(crate) use field;

field!(bool, u32, u64, usize, f64, &str, &Error);

/// Rounds once. `as_secs_f64` rounds twice, and would write 1.14 s as 1.1400000000000001.
fn seconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e9
}

/// Counts the fields of a record, or writes them.
pub(crate) enum Fields<'a, M> {
    Count(&'a mut usize),
    Write(&'a mut M),
}

impl<M: SerializeMap> Fields<'_, M> {
    pub(crate) fn add(&mut self, key: &str, value: impl Field) -> Result<(), M::Error> {
        match (self, value.form()) {
            (_, None) => {}
            (Self::Count(count), Some(_)) => **count += 1,
            (Self::Write(map), Some(value)) => map.serialize_entry(key, &value)?,
        }
        Ok(())
    }
}

/// Writes a record. `list` is called twice, because some formats need the length first.
///
/// A record is a map and not a struct: compact formats write a struct's values without their keys,
/// so leaving one out would shift the rest into the wrong fields.
pub(crate) fn write_record<S: Serializer>(
    serializer: S,
    list: impl Fn(&mut Fields<'_, S::SerializeMap>) -> Result<(), S::Error>,
) -> Result<S::Ok, S::Error> {
    let mut count = 0;
    list(&mut Fields::Count(&mut count))?;
    let mut map = serializer.serialize_map(Some(count))?;
    list(&mut Fields::Write(&mut map))?;
    map.end()
}

/// Serializes types as records of their accessors. A key is its accessor's name, unless one is given.
macro_rules! records {
    ($($type:ty { $($accessor:ident $(= $key:expr)?),+ $(,)? })+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $crate::serialize::write_record(serializer, |fields| {
                    $(
                        let key = $crate::parse::keyed::key_name!($accessor $($key)?);
                        fields.add(key, self.$accessor())?;
                    )+
                    Ok(())
                })
            }
        }
    )+};
}
pub(crate) use records;

/// Serializes types as the strings that they display as, and deserializes them by parsing.
macro_rules! as_text {
    ($($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        $crate::serialize::field!($type);
    )+};
}
pub(crate) use as_text;
