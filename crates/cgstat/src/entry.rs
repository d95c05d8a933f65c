//! Keys and values as text, for whatever has no type yet.

use crate::Result;
use crate::parse::{ParseRow, Scanner};
use crate::text::Text;

/// One value of a keyed file, untyped. [`File::entries`](crate::File::entries) gives them.
///
/// A line `anon 4096` is one entry. A line `8:0 rios=3 wios=5` is two, whose
/// [`subject`](Self::subject) is `8:0`.
///
/// ```
/// let contents = b"anon 4096\nkey_of_linux_9 7\n";
/// let mut entries = cgstat::v2::MEMORY_STAT.entries().parse_rows(contents).flatten();
/// let novel = entries.find(|entry| entry.key() == "key_of_linux_9").unwrap();
/// assert_eq!(novel.value().parse(), Ok(7_u64));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    subject: Option<Text>,
    key: Text,
    value: Text,
}

impl Entry {
    /// The word before the line's `key=value` fields, such as a device or `some`.
    pub fn subject(&self) -> Option<&str> {
        self.subject.as_ref().map(Text::as_str)
    }

    /// The key.
    pub fn key(&self) -> &str {
        self.key.as_str()
    }

    /// The value as the kernel wrote it, in the unit of its key.
    pub fn value(&self) -> &str {
        self.value.as_str()
    }
}

#[derive(Default)]
pub struct Line {
    subject: Option<Text>,
    has_fields: bool,
    /// False once the line is known to be bad.
    is_open: bool,
}

impl ParseRow for Entry {
    type State = Line;

    fn scan(scanner: &mut Scanner<'_>, line: &mut Line) -> Result<Option<Self>> {
        loop {
            if !(line.is_open && scanner.has_word()) {
                *line = Line::default();
                if !scanner.next_line() {
                    return Ok(None);
                }
            }
            line.is_open = false;
            let word = scanner.word();
            let entry = if let Some((key, value)) = word.split(b'=') {
                line.has_fields = true;
                let (subject, key, value) = (line.subject, key.text()?, value.text()?);
                Some(Self {
                    subject,
                    key,
                    value,
                })
            } else if line.has_fields {
                return Err(word.malformed("expected key=value"));
            } else {
                let is_device = word.split(b':').is_some() || word.bytes == b"(unknown)";
                let value = word.text()?;
                match line.subject.replace(value) {
                    Some(key) if !is_device && !scanner.has_word() => Some(Self {
                        subject: None,
                        key,
                        value,
                    }),
                    Some(key) if !is_device => {
                        // As in `8:0 Read 2`.
                        let last = scanner.text()?;
                        scanner.end_of_line()?;
                        Some(Self {
                            subject: Some(key),
                            key: value,
                            value: last,
                        })
                    }
                    _ => None,
                }
            };
            line.is_open = true;
            if entry.is_some() {
                return Ok(entry);
            }
        }
    }
}
