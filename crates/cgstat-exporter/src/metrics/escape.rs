//! Escapes labels into the form that goes on the wire.

use std::fmt::Write;

/// `a="x",b="y"`, without braces.
pub fn escape_labels(labels: &[(&str, &[u8])]) -> String {
    let mut text = String::new();
    for (name, value) in labels {
        push_label(&mut text, name, value);
    }
    text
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
        let labels = escape_labels(&[
            ("id", b"/a\\x2db \"c\"\nd"),
            ("image", b""),
            ("name", b"web"),
        ]);
        assert_eq!(labels, r#"id="/a\\x2db \"c\"\nd",name="web""#);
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
            .map(|name| escape_labels(&[("id", name)]))
            .collect();
        assert_eq!(labels.len(), names.len());
    }
}
