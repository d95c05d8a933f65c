//! Lists that v1 and v2 write alike: process IDs, CPU and node ranges, and per-node memory.

use std::ops::RangeInclusive;

use crate::Result;
use crate::parse::{ParseRow, Scanner, words};
use crate::text::Text;

impl ParseRow for u32 {
    type State = ();

    #[inline]
    fn scan(scanner: &mut Scanner<'_>, (): &mut ()) -> Result<Option<Self>> {
        words(scanner, |word| word.uint32())
    }
}

impl ParseRow for RangeInclusive<u32> {
    type State = ();

    fn scan(scanner: &mut Scanner<'_>, (): &mut ()) -> Result<Option<Self>> {
        if !scanner.seek_word() {
            return Ok(None);
        }
        let item = scanner.item();
        let (first, last) = item.split(b'-').unwrap_or((item, item));
        match first.uint32()?..=last.uint32()? {
            range if range.is_empty() => Err(item.malformed("expected a rising range")),
            range => Ok(Some(range)),
        }
    }
}

/// One figure of a `numa_stat` file: a kind of memory on one node, or on all of them.
///
/// `total=3 N0=1 N2=2` is three rows with the key `total`; `anon N0=4096` is one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NumaStat {
    key: Text,
    node: Option<u32>,
    value: u64,
}

impl NumaStat {
    /// The kind of memory, such as `anon` or `hierarchical_file`.
    pub fn key(&self) -> &str {
        self.key.as_str()
    }

    /// The node, or `None` for the sum over all nodes. Node numbers may have gaps.
    pub fn node(&self) -> Option<u32> {
        self.node
    }

    /// The amount: pages in v1's `memory.numa_stat`, bytes in the hugetlb files, and in v2's
    /// `memory.numa_stat` the unit that the key has in `memory.stat`.
    pub fn value(&self) -> u64 {
        self.value
    }
}

impl ParseRow for NumaStat {
    /// The key of the current line, unless the line is known to be bad.
    type State = Option<Text>;

    fn scan(scanner: &mut Scanner<'_>, line_key: &mut Option<Text>) -> Result<Option<Self>> {
        loop {
            if let Some(key) = line_key.take().filter(|_| scanner.has_word()) {
                let field = scanner
                    .word()
                    .strip_prefix(b"N")
                    .and_then(|word| word.split(b'='));
                let row = match field {
                    Some((node, value)) => Some(Self {
                        key,
                        node: Some(node.uint32()?),
                        value: value.gauge()?,
                    }),
                    None => None,
                };
                *line_key = Some(key);
                if row.is_some() {
                    return Ok(row);
                }
            } else if scanner.next_line() {
                let word = scanner.word();
                if let Some((key, total)) = word.split(b'=') {
                    let (key, value) = (key.text()?, total.gauge()?);
                    *line_key = Some(key);
                    return Ok(Some(Self {
                        key,
                        node: None,
                        value,
                    }));
                }
                *line_key = Some(word.text()?);
            } else {
                return Ok(None);
            }
        }
    }
}
