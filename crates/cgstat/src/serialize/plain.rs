//! Values that are written as one number, one string or a list of strings.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::{self, EnumAccess, IntoDeserializer, Unexpected, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{as_text, field, seconds};
use crate::v2::Uclamp;
use crate::{Controller, Controllers, Device, Error, Limit, PageSize};

as_text!(Device, PageSize);
field!(Limit, Limit<Duration>);

/// Writes the message.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Uclamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.percent().serialize(serializer)
    }
}

impl Serialize for Controllers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de> Deserialize<'de> for Controllers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Controller>::deserialize(deserializer).map(Self::from_iter)
    }
}

/// A compact format may not say whether a number or a string comes next, so there a limit is an
/// enum with these variants.
const VARIANTS: &[&str] = &["value", "max"];

macro_rules! limits {
    ($($number:ty),+) => {$(
        impl Serialize for Limit<$number> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match (self, serializer.is_human_readable()) {
                    (Self::Value(value), true) => value.serialize(serializer),
                    (Self::Max, true) => serializer.serialize_str("max"),
                    (Self::Value(value), false) => {
                        serializer.serialize_newtype_variant("Limit", 0, VARIANTS[0], value)
                    }
                    (Self::Max, false) => serializer.serialize_unit_variant("Limit", 1, VARIANTS[1]),
                }
            }
        }

        impl<'de> Deserialize<'de> for Limit<$number> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    deserializer.deserialize_any(LimitVisitor(PhantomData))
                } else {
                    deserializer.deserialize_enum("Limit", VARIANTS, LimitVisitor(PhantomData))
                }
            }
        }
    )+};
}

limits!(u64, f64);

/// Writes seconds, like every duration of this crate.
impl Serialize for Limit<Duration> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.map(seconds).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Limit<Duration> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let seconds = Limit::<f64>::deserialize(deserializer)?.value();
        let duration = seconds.map(Duration::try_from_secs_f64).transpose();
        Ok(duration
            .map_err(de::Error::custom)?
            .map_or(Self::Max, Self::Value))
    }
}

struct LimitVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for LimitVisitor<T> {
    type Value = Limit<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number or \"max\"")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Limit<T>, E> {
        T::deserialize(number.into_deserializer()).map(Limit::Value)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Limit<T>, E> {
        T::deserialize(number.into_deserializer()).map(Limit::Value)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Limit<T>, E> {
        T::deserialize(number.into_deserializer()).map(Limit::Value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Limit<T>, E> {
        match text {
            "max" => Ok(Limit::Max),
            _ => Err(E::invalid_value(Unexpected::Str(text), &self)),
        }
    }

    fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<Limit<T>, A::Error> {
        match data.variant()? {
            (Variant::Value, content) => content.newtype_variant().map(Limit::Value),
            (Variant::Max, content) => content.unit_variant().map(|()| Limit::Max),
        }
    }
}

/// One of [`VARIANTS`], which a format gives by name or by index.
enum Variant {
    Value,
    Max,
}

impl<'de> Deserialize<'de> for Variant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_identifier(VariantVisitor)
    }
}

struct VariantVisitor;

impl Visitor<'_> for VariantVisitor {
    type Value = Variant;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the variant \"value\" or \"max\"")
    }

    fn visit_u64<E: de::Error>(self, index: u64) -> Result<Variant, E> {
        match index {
            0 => Ok(Variant::Value),
            1 => Ok(Variant::Max),
            _ => Err(E::invalid_value(Unexpected::Unsigned(index), &self)),
        }
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Variant, E> {
        match VARIANTS.iter().position(|&known| known == name) {
            Some(index) => self.visit_u64(index as u64),
            None => Err(E::unknown_variant(name, VARIANTS)),
        }
    }
}
