//! Names and numbers as a person reads them.

use std::fmt::Write;
use std::time::Duration;

/// A longer name or path loses its middle.
pub const MAX_NAME_CHARS: usize = 256;

/// The bytes as text, with whatever could steer a terminal, reorder a line or hide as an escape.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character.is_control() || is_invisible(character) {
                true => text.extend(character.escape_default()),
                false => text.push(character),
            }
        }
        for byte in chunk.invalid() {
            // Writing to a String cannot fail.
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Marks of direction, separators of lines, joiners, tags and their like.
fn is_invisible(character: char) -> bool {
    matches!(character,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// Printable, and at most [`MAX_NAME_CHARS`] long. Similar names tend to differ at their ends.
pub fn name(bytes: &[u8]) -> String {
    let text = printable(bytes);
    let length = text.chars().count();
    if length <= MAX_NAME_CHARS {
        return text;
    }
    let half = MAX_NAME_CHARS / 2;
    let (start, end) = (
        text.chars().take(half),
        text.chars().skip(length - half + 1),
    );
    start.chain(['…']).chain(end).collect()
}

pub fn count(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// At most three digits, and the prefix of their binary unit.
fn scaled(mut bytes: f64) -> (String, &'static str) {
    let mut prefix = "";
    for larger in ["K", "M", "G", "T", "P", "E"] {
        if bytes >= 999.5 {
            (bytes, prefix) = (bytes / 1024.0, larger);
        }
    }
    let decimals = usize::from(!prefix.is_empty() && bytes < 9.95);
    (format!("{bytes:.decimals$}"), prefix)
}

/// Such as `1.5 GiB`.
pub fn size(bytes: f64) -> String {
    match scaled(bytes) {
        (number, "") => format!("{number} B"),
        (number, prefix) => format!("{number} {prefix}iB"),
    }
}

/// Such as `1.5G`.
pub fn short_size(bytes: f64) -> String {
    let (number, prefix) = scaled(bytes);
    number + prefix
}

pub fn cores(cores: f64) -> String {
    let decimals = if cores < 99.995 { 2 } else { 0 };
    format!("{cores:.decimals$}")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// In one unit, and never less than a second.
pub fn time(time: Duration) -> String {
    match time.as_secs_f64().max(1.0) {
        seconds @ ..120.0 => format!("{seconds:.0} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds @ ..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        seconds => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// Such as `12:34:56 UTC`, of a time since the Unix epoch.
pub fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    let (hour, minute) = (seconds / 3600 % 24, seconds / 60 % 60);
    format!("{hour:02}:{minute:02}:{:02} UTC", seconds % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_letters_and_lose_their_powers() {
        let hostile = ["é漢\x1b[2J\r\u{9b}\u{202e}\u{2066}".as_bytes(), b"\xff"].concat();
        assert_eq!(name(&hostile), r"é漢\u{1b}[2J\r\u{9b}\u{202e}\u{2066}\xff");
        let long = name(format!("a{}z", "漢".repeat(5000)).as_bytes());
        assert_eq!(long.chars().count(), MAX_NAME_CHARS);
        assert!(long.starts_with("a漢") && long.contains("漢…漢") && long.ends_with("漢z"));
    }

    #[test]
    fn sizes_fit_four_columns() {
        let bytes = [0, 999, 1000, 10_188, 10_189, 100 << 20, u64::MAX].map(|it| it as f64);
        assert_eq!(
            bytes.map(short_size),
            ["0", "999", "1.0K", "9.9K", "10K", "100M", "16E"]
        );
        assert_eq!([size(5.0), size(1536.0)], ["5 B", "1.5 KiB"]);
    }
}
