//! The one kind of pattern that flags take, for cgroups, containers and families alike.

/// Only `*` is special: systemd's names are full of backslashes, and may hold brackets.
pub fn matches_glob(pattern: &[u8], name: &[u8]) -> bool {
    let mut pieces = pattern.split(|&byte| byte == b'*');
    let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    pieces
        .try_fold(rest, |rest, piece| {
            Some(&rest[memchr::memmem::find(rest, piece)? + piece.len()..])
        })
        .is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_match_any_run_of_bytes() {
        for (pattern, name, expected) in [
            ("*", "a", true),
            ("a*a", "a", false),
            ("a*b*c", "abbc", true),
            ("a*b*c", "acb", false),
            ("a**", "a", true),
            (r"a\x2d*", r"a\x2db", true),
            ("a", "ab", false),
        ] {
            assert_eq!(
                matches_glob(pattern.as_bytes(), name.as_bytes()),
                expected,
                "{pattern} {name}"
            );
        }
    }
}
