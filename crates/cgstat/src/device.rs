//! Block devices, and the rows about them that v1 and v2 write alike.

use std::fmt;
use std::str::FromStr;

use crate::names::Expected;
use crate::parse::keyed::{Key, Table};
use crate::parse::{ParseRow, Plain, Scanner, Word};
use crate::text::Text;
use crate::{ParseError, Result};

/// A block device's numbers. As text, it is `major:minor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Device {
    major: u32,
    minor: u32,
}

impl Device {
    /// The device with these numbers.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The major number.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The minor number.
    pub const fn minor(self) -> u32 {
        self.minor
    }

    #[inline(always)]
    pub(crate) fn plain(line: &mut Plain<'_>) -> Option<Self> {
        let major = line.uint32()?;
        line.literal(b":")?;
        Some(Self::new(major, line.uint32()?))
    }

    /// `None` for `(unknown)`, the kernel's name for a device that is being removed.
    #[inline]
    pub(crate) fn parse(word: Word<'_>) -> Result<Option<Self>> {
        match word.split(b':') {
            Some((major, minor)) => Ok(Some(Self::new(major.uint32()?, minor.uint32()?))),
            None if word.bytes == b"(unknown)" => Ok(None),
            None => Err(word.malformed("expected a device's major:minor")),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Text::format(format_args!("{}:{}", self.major, self.minor))?.as_str())
    }
}

impl FromStr for Device {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = Expected::Form("a device's major:minor");
        text.split_once(':')
            .and_then(|(major, minor)| Some(Self::new(major.parse().ok()?, minor.parse().ok()?)))
            .ok_or_else(|| ParseError::new(expected, text))
    }
}

/// Reads the next line that has a device and at least one `key=value` field.
///
/// Some kernels write no newline after a device that has nothing to report, so the fields belong
/// to the last device named before them.
#[inline]
pub(crate) fn scan_fields<const N: usize>(
    scanner: &mut Scanner<'_>,
    keys: &[Key; N],
) -> Result<Option<(Device, Table<N>)>> {
    while scanner.next_line() {
        let plain = |line: &mut Plain<'_>| Some((Device::plain(line)?, Table::plain(keys, line)?));
        if let Some(row) = scanner.plain_line(plain) {
            return Ok(Some(row));
        }
        let mut device = Device::parse(scanner.word())?;
        let mut table = Table::EMPTY;
        let mut has_fields = false;
        while scanner.has_word() {
            let word = scanner.word();
            match word.split(b'=') {
                Some((key, value)) => {
                    table.take_field(keys, key, value)?;
                    has_fields = true;
                }
                None if has_fields => return Err(word.malformed("expected key=value")),
                None => device = Device::parse(word)?,
            }
        }
        if let (Some(device), true) = (device, has_fields) {
            return Ok(Some((device, table)));
        }
    }
    Ok(None)
}

/// A row of `io.weight` or `blkio.weight_device`: the default weight, or that of one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IoWeight {
    device: Option<Device>,
    weight: u64,
}

impl IoWeight {
    /// The block device, or `None` for the `default` row.
    pub fn device(&self) -> Option<Device> {
        self.device
    }

    /// The weight, relative to those of sibling cgroups.
    pub fn weight(&self) -> u64 {
        self.weight
    }
}

impl ParseRow for IoWeight {
    type State = ();

    fn scan(scanner: &mut Scanner<'_>, (): &mut ()) -> Result<Option<Self>> {
        while scanner.next_line() {
            let device = match scanner.word() {
                word if word.bytes == b"default" => None,
                // Before Linux 5.4, `io.bfq.weight` held the default weight alone.
                word if word.bytes.iter().all(u8::is_ascii_digit) => {
                    let weight = word.uint()?;
                    scanner.end_of_line()?;
                    return Ok(Some(Self {
                        device: None,
                        weight,
                    }));
                }
                word => match Device::parse(word)? {
                    None => continue,
                    device => device,
                },
            };
            let weight = scanner.word().uint()?;
            scanner.end_of_line()?;
            return Ok(Some(Self { device, weight }));
        }
        Ok(None)
    }
}
