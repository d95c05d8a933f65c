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

/// The value of `name` in text that [`push_label`] wrote, still escaped. Empty if it is not there.
pub fn find_label<'a>(mut text: &'a [u8], name: &str) -> &'a [u8] {
    while let Some(equals) = text.iter().position(|&byte| byte == b'=') {
        let (value, mut is_escaped) = (text.get(equals + 2..).unwrap_or_default(), false);
        let is_inside = |&&byte: &&u8| {
            let was_escaped = is_escaped;
            is_escaped = byte == b'\\' && !was_escaped;
            was_escaped || byte != b'"'
        };
        let length = value.iter().take_while(is_inside).count();
        if &text[..equals] == name.as_bytes() {
            return &value[..length];
        }
        text = value.get(length + 2..).unwrap_or_default();
    }
    b""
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
    fn a_value_cannot_pass_for_another_label() {
        let labels = escape_labels(&[("a", br#"",b="x\"#), ("b", b"y")]);
        let found = ["a", "b", "c"].map(|name| find_label(labels.as_bytes(), name));
        assert_eq!(found, [&br#"\",b=\"x\\"#[..], b"y", b""]);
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
