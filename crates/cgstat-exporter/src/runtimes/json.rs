//! The kinds of value in runtimes' JSON that serde's own types do not fit.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, SystemTime};

use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::host::Fault;
use crate::model::number;

/// A short element takes many times its length in memory, so a file's size is too loose a limit.
const MAX_ELEMENTS: usize = 64;
const MAX_PAIRS: usize = 1 << 16;

/// A JSON string that need not be UTF-8. `null` is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text(pub Vec<u8>);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl<'de> Visitor<'de> for Bytes {
            type Value = Text;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_none<E>(self) -> Result<Text, E> {
                Ok(Text::default())
            }

            fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Text, D::Error> {
                deserializer.deserialize_bytes(self)
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(Text(bytes.into()))
            }
        }
        deserializer.deserialize_option(Bytes)
    }
}

impl std::ops::Deref for Text {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// The start of a JSON array that is never long. `null` is empty.
#[derive(Default)]
pub struct Few<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Few<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Elements<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Elements<T> {
            type Value = Few<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an array")
            }

            fn visit_unit<E>(self) -> Result<Few<T>, E> {
                Ok(Few(Vec::new()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Few<T>, A::Error> {
                let mut elements = Vec::new();
                while let Some(element) = array.next_element()? {
                    if elements.len() < MAX_ELEMENTS {
                        elements.push(element);
                    }
                }
                Ok(Few(elements))
            }
        }
        deserializer.deserialize_any(Elements(PhantomData))
    }
}

impl<T> std::ops::Deref for Few<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// Parses JSON that was kept in a string. An empty string, or `null`, gives the default.
pub fn embedded<T: DeserializeOwned + Default>(text: &[u8]) -> Result<T, Fault> {
    if text.is_empty() {
        return Ok(T::default());
    }
    Ok(serde_json::from_slice::<Option<T>>(text)?.unwrap_or_default())
}

/// Unix seconds of an RFC 3339 time.
pub fn unix_time(text: &[u8]) -> Option<u64> {
    Some(since_epoch(text)?.as_secs())
}

/// An RFC 3339 time. Go's zero time, which means "never", gives `None`.
pub fn since_epoch(text: &[u8]) -> Option<Duration> {
    // humantime knows only UTC, and CRI-O and Podman can write local time.
    let (clock, seconds_behind) = match *text {
        [ref clock @ .., sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => {
            let minutes = number::<i64>(&[h1, h2])? * 60 + number::<i64>(&[m1, m2])?;
            (clock, minutes * if sign == b'+' { -60 } else { 60 })
        }
        _ => (text.strip_suffix(b"Z")?, 0),
    };
    let time = humantime::parse_rfc3339_weak(str::from_utf8(clock).ok()?).ok()?;
    let time = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    let seconds = time.as_secs().checked_add_signed(seconds_behind)?;
    Some(Duration::new(seconds, time.subsec_nanos()))
}

/// Labels or annotations, in the order of their keys.
#[derive(Debug, Default)]
pub struct Pairs {
    kept: BTreeMap<Text, Text>,
    /// How many came after the limit.
    pub dropped: u64,
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = object.next_entry()? {
            if self.kept.len() < MAX_PAIRS {
                self.kept.insert(key, value);
            } else {
                self.dropped += 1;
            }
        }
        Ok(self)
    }
}

impl Pairs {
    /// Empty if there is no such key.
    pub fn get(&self, key: &str) -> &[u8] {
        self.iter()
            .find(|(known, _)| *known == key.as_bytes())
            .map_or(b"", |(_, value)| value)
    }

    /// The first of `keys` that has a value.
    pub fn first(&self, keys: &[&str]) -> &[u8] {
        keys.iter()
            .map(|key| self.get(key))
            .find(|value| !value.is_empty())
            .unwrap_or_default()
    }

    pub fn set(&mut self, key: &str, value: &[u8]) {
        self.kept.insert(Text(key.into()), Text(value.into()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.kept.iter().map(|(key, value)| (&**key, &**value))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_of_any_zone() {
        for (text, seconds) in [
            ("2026-01-01T10:00:00Z", Some(1_767_261_600)),
            ("2026-01-01T12:00:00.123456789+02:00", Some(1_767_261_600)),
            ("2026-01-01T06:30:00-03:30", Some(1_767_261_600)),
            ("0001-01-01T00:00:00Z", None),
            ("2026-01-01T10:00:00", None),
            ("", None),
        ] {
            assert_eq!(super::unix_time(text.as_bytes()), seconds, "{text}");
        }
    }
}
