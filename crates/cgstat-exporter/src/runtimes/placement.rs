//! The cgroup that a container which is not running would get.

/// What a runtime's settings say, for all of its containers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub uses_systemd: bool,
    /// The parent of containers that choose none. Empty for the runtime's default.
    pub parent: Vec<u8>,
}

/// The path of a slice, whose dashes spell out its ancestors. `None` if the name is no slice's.
pub fn slice_path(name: &[u8]) -> Option<Vec<u8>> {
    let stem = name.strip_suffix(b".slice")?;
    // systemd allows no longer name, and the path grows with the square of its length.
    if stem.contains(&b'/') || name.len() > 255 {
        return None;
    }
    let mut path = Vec::new();
    if stem != b"-" {
        for end in memchr::memchr_iter(b'-', stem).chain([stem.len()]) {
            path.extend([b"/", &stem[..end], b".slice"].concat());
        }
    }
    Some(path)
}

/// A path from the root, without the slash at its end and without `.` and `..`.
pub fn clean_path(path: &[u8]) -> Vec<u8> {
    let mut clean = Vec::new();
    for name in path.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => clean.truncate(memchr::memrchr(b'/', &clean).unwrap_or(0)),
            name => clean.extend([b"/", name].concat()),
        }
    }
    clean
}
