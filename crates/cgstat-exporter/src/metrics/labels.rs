//! Label sets, escaped once and kept in the form that goes on the wire.

use std::fmt::Write;
use std::sync::Arc;

/// `a="x",b="y"`, without braces. Clones share the text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<str>);

impl Labels {
    /// Takes text that [`push_label`] wrote.
    pub fn new(escaped: &str) -> Self {
        Self(escaped.into())
    }

    /// The labels of a cgroup: its path as `id`, then the escaped labels in `identity`.
    pub fn of_cgroup(path: &[u8], identity: &str) -> Self {
        let mut text = String::with_capacity(path.len() + identity.len() + 8);
        push_label(&mut text, "id", path);
        if !identity.is_empty() {
            text.push(',');
            text.push_str(identity);
        }
        Self::new(&text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value of one label as Prometheus will see it.
    pub fn get(&self, name: &str) -> Option<String> {
        let mut rest = self.as_str();
        loop {
            let (key, escaped) = rest.split_once("=\"")?;
            let mut value = String::new();
            let mut characters = escaped.chars();
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => value.push(characters.next().map(|c| if c == 'n' { '\n' } else { c })?),
                    other => value.push(other),
                }
            }
            if key == name {
                return Some(value);
            }
            rest = characters.as_str().strip_prefix(',')?;
        }
    }
}

/// Appends `name="value"`, after a comma if `text` is not empty. An empty value is left out,
/// which Prometheus takes to mean the same.
///
/// A byte that is not UTF-8 becomes U+FFFD and two hex digits. A real U+FFFD is written as three
/// such bytes, so different values never give the same label.
pub fn push_label(text: &mut String, name: &str, value: impl AsRef<[u8]>) {
    let value = value.as_ref();
    if value.is_empty() {
        return;
    }
    if !text.is_empty() {
        text.push(',');
    }
    text.push_str(name);
    text.push_str("=\"");
    for chunk in value.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\\' => text.push_str("\\\\"),
                '"' => text.push_str("\\\""),
                '\n' => text.push_str("\\n"),
                char::REPLACEMENT_CHARACTER => push_raw_bytes(text, "\u{fffd}".as_bytes()),
                other => text.push(other),
            }
        }
        push_raw_bytes(text, chunk.invalid());
    }
    text.push('"');
}

fn push_raw_bytes(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        // Writing to a String cannot fail.
        let _ = write!(text, "\u{fffd}{byte:02x}");
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn escapes_what_the_format_requires() {
        let labels = Labels::of_cgroup(b"/a\\x2db \"c\"\nd", "name=\"web\"");
        assert_eq!(labels.as_str(), r#"id="/a\\x2db \"c\"\nd",name="web""#);
        assert_eq!(labels.get("id").unwrap(), "/a\\x2db \"c\"\nd");
        assert_eq!(labels.get("name").unwrap(), "web");
        assert_eq!(labels.get("image"), None);
    }

    #[test]
    fn different_bytes_give_different_labels() {
        let pieces: [&[u8]; 10] = [
            b"a", b"\xfe", b"\xff", b"\\xff", b"ff", b"\xef", b"\xbf", b"\xbd", b"ef", b"\\",
        ];
        let mut names = HashSet::from([Vec::from(*b"/")]);
        for _ in 0..4 {
            let longer = |name: &Vec<u8>| pieces.map(|piece| [name, piece].concat());
            names.extend(names.iter().flat_map(longer).collect::<Vec<_>>());
        }
        let labels: HashSet<_> = names
            .iter()
            .map(|name| Labels::of_cgroup(name, ""))
            .collect();
        assert_eq!(labels.len(), names.len());
    }
}
