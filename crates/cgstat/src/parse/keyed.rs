//! Files of `key value` lines and rows of `key=value` fields, each described by one table.

use std::fmt;

use super::{Plain, Scanner, Word};
use crate::{Error, Limit, Result};

/// What the value of a key is read as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Number,
    /// A number that reads as 0 if it has drifted below that.
    Gauge,
    Limit,
    Flag,
}

/// A type that an accessor returns. Every one is stored as a `u64`.
pub(crate) trait Stored {
    const KIND: Kind;

    fn load(stored: u64) -> Self;
}

impl Stored for u64 {
    const KIND: Kind = Kind::Number;

    #[inline]
    fn load(stored: u64) -> Self {
        stored
    }
}

impl Stored for Limit {
    const KIND: Kind = Kind::Limit;

    #[inline]
    fn load(stored: u64) -> Self {
        Self::from_number(stored)
    }
}

/// Every way of writing "unlimited" is stored alike, so that equal files compare equal.
#[inline]
fn store_limit(limit: Limit) -> u64 {
    limit.unwrap_or(u64::MAX)
}

impl Stored for bool {
    const KIND: Kind = Kind::Flag;

    #[inline]
    fn load(stored: u64) -> Self {
        stored != 0
    }
}

pub(crate) struct Key {
    name: &'static str,
    kind: Kind,
    /// The name and a space, to compare with the start of a line in a few instructions.
    prefix: [u64; 4],
    mask: [u64; 4],
}

impl Key {
    pub(crate) const fn new(name: &'static str, kind: Kind) -> Self {
        let (mut prefix, mut mask) = ([0; 4], [0; 4]);
        let mut index = 0;
        while index <= name.len() {
            let byte = if index < name.len() {
                name.as_bytes()[index]
            } else {
                b' '
            };
            prefix[index / 8] |= (byte as u64) << (index % 8 * 8);
            mask[index / 8] |= 0xff << (index % 8 * 8);
            index += 1;
        }
        Self {
            name,
            kind,
            prefix,
            mask,
        }
    }

    #[inline(always)]
    fn starts(&self, line: &[u8; 64]) -> bool {
        let bytes = |at: usize| line[at * 8..].first_chunk().copied().unwrap_or_default();
        let agrees = |at: usize| u64::from_le_bytes(bytes(at)) & self.mask[at] == self.prefix[at];
        agrees(0) && agrees(1) && (self.mask[2] == 0 || agrees(2) && agrees(3))
    }

    /// What to store for a plain number, or `None` to leave it to [`Self::parse`].
    #[inline(always)]
    fn store(&self, number: u64) -> Option<u64> {
        match self.kind {
            Kind::Number | Kind::Gauge => Some(number),
            Kind::Limit => Some(store_limit(Limit::from_number(number))),
            Kind::Flag => None,
        }
    }

    #[inline]
    fn parse(&self, value: Word<'_>) -> Result<u64> {
        match self.kind {
            Kind::Number => value.uint(),
            Kind::Gauge => value.gauge(),
            Kind::Limit => value.limit().map(store_limit),
            Kind::Flag => value.flag().map(u64::from),
        }
    }
}

/// The values of `N` keys, and which of them were seen.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Table<const N: usize> {
    values: [u64; N],
    present: [bool; N],
}

impl<const N: usize> Table<N> {
    pub(crate) const EMPTY: Self = Self {
        values: [0; N],
        present: [false; N],
    };

    #[inline]
    pub(crate) fn get<T: Stored>(&self, index: usize) -> Option<T> {
        self.present[index].then(|| T::load(self.values[index]))
    }

    #[inline]
    fn set(&mut self, index: usize, value: u64) {
        self.values[index] = value;
        self.present[index] = true;
    }

    /// Reads `key value` lines to the end of the file, and returns the first bad line's error.
    #[inline]
    pub(crate) fn scan_lines(
        &mut self,
        keys: &[Key; N],
        offer_each_key: impl Fn(&mut PlainLines<'_>, &mut Self),
        scanner: &mut Scanner<'_>,
    ) -> Option<Error> {
        let mut first_error = None;
        loop {
            if !self.take_plain_lines(&offer_each_key, scanner) {
                if let Err(error) = self.take_any_line(keys, scanner) {
                    first_error.get_or_insert(error);
                }
            }
            if !scanner.next_line() {
                return first_error;
            }
        }
    }

    /// Takes lines that are exactly as the kernel writes them, straight from the window.
    ///
    /// Tables are in the kernel's order, so one pass over the keys nearly always takes every line.
    #[inline]
    fn take_plain_lines(
        &mut self,
        offer_each_key: &impl Fn(&mut PlainLines<'_>, &mut Self),
        scanner: &mut Scanner<'_>,
    ) -> bool {
        let (rest, available) = scanner.unread();
        let mut lines = PlainLines {
            rest,
            available,
            count: 0,
        };
        loop {
            let before = lines.count;
            offer_each_key(&mut lines, self);
            if lines.count == before || lines.available == 0 {
                break;
            }
        }
        let (count, bytes) = (lines.count, available - lines.available);
        if count > 0 {
            scanner.skip_lines(count, bytes);
        }
        count > 0
    }

    fn take_any_line(&mut self, keys: &[Key; N], scanner: &mut Scanner<'_>) -> Result<()> {
        if let Some(index) = find(keys, scanner.word()) {
            let value = keys[index].parse(scanner.word())?;
            scanner.end_of_line()?;
            self.set(index, value);
        }
        Ok(())
    }

    /// Takes ` key=number` fields for the first of `keys`, the second, and so on: at least one.
    #[inline(always)]
    pub(crate) fn plain(keys: &[Key; N], line: &mut Plain<'_>) -> Option<Self> {
        let mut table = Self::EMPTY;
        for (index, key) in keys.iter().enumerate() {
            if line.literal(b" ").is_none() {
                return (index > 0).then_some(table);
            }
            line.literal(key.name.as_bytes())?;
            line.literal(b"=")?;
            table.set(index, key.store(line.uint()?)?);
        }
        Some(table)
    }

    /// Takes one `key=value` field, if its key is known.
    #[inline]
    pub(crate) fn take_field(
        &mut self,
        keys: &[Key; N],
        key: Word<'_>,
        value: Word<'_>,
    ) -> Result<()> {
        if let Some(index) = find(keys, key) {
            self.set(index, keys[index].parse(value)?);
        }
        Ok(())
    }

    pub(crate) fn debug(&self, keys: &[Key; N], out: &mut fmt::DebugStruct<'_, '_>) {
        for (index, key) in keys.iter().enumerate() {
            match (self.get::<u64>(index), key.kind) {
                (None, _) => continue,
                (Some(value), Kind::Number | Kind::Gauge) => out.field(key.name, &value),
                (Some(value), Kind::Limit) => out.field(key.name, &Limit::load(value)),
                (Some(value), Kind::Flag) => out.field(key.name, &bool::load(value)),
            };
        }
    }
}

/// What is left of the window.
pub(crate) struct PlainLines<'a> {
    rest: &'a [u8],
    /// How much of `rest` comes from the file.
    available: usize,
    /// The lines that have been taken.
    count: u32,
}

impl PlainLines<'_> {
    /// Takes the next line if it is this key and a plain number. Each key has a call of its own,
    /// in which the compiler turns the key into a few constants.
    #[inline(always)]
    pub(crate) fn offer<const N: usize>(
        &mut self,
        keys: &[Key; N],
        index: usize,
        table: &mut Table<N>,
    ) -> Option<()> {
        let (key, line) = (&keys[index], self.rest.first_chunk()?);
        let digits = key.starts(line).then(|| &line[key.name.len() + 1..])?;
        let (number, len) = match digits {
            [b'0', b'\n', ..] => (0, 2),
            _ => plain_number(digits.first_chunk()?)?,
        };
        let (value, len) = (key.store(number)?, key.name.len() + 1 + len);
        self.available = self.available.checked_sub(len)?;
        (self.rest, self.count) = (&self.rest[len..], self.count + 1);
        table.set(index, value);
        Some(())
    }
}

#[inline]
fn find(keys: &[Key], word: Word<'_>) -> Option<usize> {
    keys.iter()
        .position(|key| key.name.as_bytes() == word.bytes)
}

/// Up to 19 digits, which cannot overflow, and a newline. Also returns the length of both.
#[inline(never)]
fn plain_number(digits: &[u8; 20]) -> Option<(u64, usize)> {
    let mut number = 0_u64;
    for (count, &byte) in digits.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return (byte == b'\n' && count > 0).then_some((number, count + 1));
        }
        number = number.wrapping_mul(10).wrapping_add(digit.into());
    }
    None
}

/// The key of an accessor: its own name, unless the kernel's is not an identifier.
macro_rules! key_name {
    ($accessor:ident) => {
        stringify!($accessor)
    };
    ($accessor:ident $key:expr) => {
        $key
    };
}

/// The kind of a key: that of its type, unless the table names another.
macro_rules! key_kind {
    ($value:ty) => {
        <$value as $crate::parse::keyed::Stored>::KIND
    };
    ($value:ty, $kind:ident) => {
        $crate::parse::keyed::Kind::$kind
    };
}

/// Gives a type with a `table` field its `KEYS`, an accessor for each, and its serialized form.
/// In that form, the accessor `first` comes before the keys, or `last` after them.
macro_rules! accessors {
    ($type:ident $(, first: $first:ident)? $(, last: $last:ident)? { $($(#[$doc:meta])+ $accessor:ident $(= $key:literal)?: $value:ty $(as $kind:ident)?,)+ }) => {
        const _: () = {
            use $crate::parse::keyed::{Key, PlainLines, Table, key_kind, key_name};

            #[allow(non_camel_case_types)]
            enum Index { $($accessor,)+ }

            impl $type {
                const COUNT: usize = [$(Index::$accessor,)+].len();
                const KEYS: &[Key; Self::COUNT] =
                    &[$(Key::new(key_name!($accessor $($key)?), key_kind!($value $(, $kind)?)),)+];

                #[allow(dead_code, reason = "only files of `key value` lines use it")]
                #[inline]
                fn offer_each_key(lines: &mut PlainLines<'_>, table: &mut Table<{ Self::COUNT }>) {
                    $(lines.offer(Self::KEYS, Index::$accessor as usize, table);)+
                }

                $(
                    #[doc = concat!("`", key_name!($accessor $($key)?), "`:")]
                    $(#[$doc])+
                    #[inline]
                    pub fn $accessor(&self) -> Option<$value> {
                        self.table.get(Index::$accessor as usize)
                    }
                )+
            }
        };

        #[cfg(feature = "serde")]
        $crate::serialize::records!($type { $($first,)? $($accessor $(= $key)?,)+ $($last)? });
    };
}

/// Declares the type of a file of `key value` lines. List the keys in the kernel's order.
macro_rules! flat_keyed {
    ($(#[$doc:meta])+ $type:ident $(, may_be_empty: $may_be_empty:literal)? { $($keys:tt)+ }) => {
        $(#[$doc])+
        ///
        /// An accessor gives `None` if the kernel did not write its key, or wrote a bad value.
        #[derive(Clone, PartialEq, Eq, Hash)]
        pub struct $type {
            table: $crate::parse::keyed::Table<{ $type::COUNT }>,
            first_error: Option<$crate::Error>,
        }

        $crate::parse::keyed::accessors!($type, last: first_error { $($keys)+ });

        impl $type {
            /// Why the first bad line was skipped, if there was one. Unknown keys are not errors.
            #[inline]
            pub fn first_error(&self) -> Option<&$crate::Error> {
                self.first_error.as_ref()
            }
        }

        impl $crate::parse::ParseValue for $type {
            fn scan(scanner: &mut $crate::parse::Scanner<'_>) -> $crate::Result<Self> {
                let mut table = $crate::parse::keyed::Table::EMPTY;
                let first_error = match scanner.first_line() {
                    Ok(()) => table.scan_lines(Self::KEYS, Self::offer_each_key, scanner),
                    $(Err(_) if $may_be_empty => None,)?
                    Err(empty) => return Err(empty),
                };
                Ok(Self { table, first_error })
            }

            fn skipped(&self) -> Option<&$crate::Error> {
                self.first_error()
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut out = f.debug_struct(stringify!($type));
                self.table.debug(Self::KEYS, &mut out);
                if let Some(error) = &self.first_error {
                    out.field("first_error", error);
                }
                out.finish()
            }
        }
    };
}

/// Declares the type of a row like `8:0 key=value key=value`.
macro_rules! device_keyed {
    ($(#[$doc:meta])+ $type:ident { $($keys:tt)+ }) => {
        $(#[$doc])+
        ///
        /// An accessor gives `None` if the kernel did not write its key.
        #[derive(Clone, PartialEq, Eq, Hash)]
        pub struct $type {
            device: $crate::Device,
            table: $crate::parse::keyed::Table<{ $type::COUNT }>,
        }

        impl $type {
            /// The block device.
            #[inline]
            pub fn device(&self) -> $crate::Device {
                self.device
            }
        }

        $crate::parse::keyed::accessors!($type, first: device { $($keys)+ });

        impl $crate::parse::ParseRow for $type {
            type State = ();

            fn scan(scanner: &mut $crate::parse::Scanner<'_>, (): &mut ()) -> $crate::Result<Option<Self>> {
                let row = $crate::device::scan_fields(scanner, Self::KEYS)?;
                Ok(row.map(|(device, table)| Self { device, table }))
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut out = f.debug_struct(stringify!($type));
                self.table.debug(Self::KEYS, out.field("device", &self.device));
                out.finish()
            }
        }
    };
}

pub(crate) use {accessors, device_keyed, flat_keyed, key_kind, key_name};
