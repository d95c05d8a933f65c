//! The parts of a cgroup's path, and the IDs that are found in them.

use std::fmt;

/// One name in a cgroup's path, which knows the names before it.
#[derive(Clone, Copy)]
pub struct Component<'a> {
    /// The path up to and including `name`.
    pub path: &'a [u8],
    pub name: &'a [u8],
}

impl<'a> Component<'a> {
    /// `None` for the root, which has no name.
    pub fn last_of(path: &'a [u8]) -> Option<Self> {
        let name = &path[memchr::memrchr(b'/', path)? + 1..];
        (!name.is_empty()).then_some(Self { path, name })
    }

    /// Every component of `path`, outermost first.
    pub fn all_of(path: &'a [u8]) -> impl Iterator<Item = Self> {
        let ends = memchr::memchr_iter(b'/', path).chain([path.len()]);
        ends.filter_map(|end| Self::last_of(&path[..end]))
    }

    /// The parent's path, which for a child of the root is empty.
    pub fn above(self) -> &'a [u8] {
        &self.path[..self.path.len() - self.name.len() - 1]
    }

    pub fn parent(self) -> Option<Self> {
        Self::last_of(self.above())
    }

    pub fn parent_name(self) -> &'a [u8] {
        self.parent().map_or(b"", |parent| parent.name)
    }

    /// The part of the name between `prefix` and `suffix`, if it has both.
    pub fn between(self, prefix: &str, suffix: &str) -> Option<&'a [u8]> {
        self.name
            .strip_prefix(prefix.as_bytes())?
            .strip_suffix(suffix.as_bytes())
    }
}

/// The paths of the root, of the other ancestors and of the cgroup itself.
pub fn paths_down_to(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    [&b"/"[..]]
        .into_iter()
        .chain(Component::all_of(path).map(|cgroup| cgroup.path))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId([u8; Self::DIGITS / 2]);

impl ContainerId {
    pub const DIGITS: usize = 64;

    pub fn parse(hex: &[u8]) -> Option<Self> {
        decode_hex(hex.iter().copied()).map(Self)
    }

    pub fn hex(&self) -> [u8; Self::DIGITS] {
        std::array::from_fn(|index| {
            let byte = self.0[index / 2];
            b"0123456789abcdef"[usize::from(if index % 2 == 0 { byte >> 4 } else { byte & 15 })]
        })
    }
}

impl From<[u8; Self::DIGITS / 2]> for ContainerId {
    fn from(bytes: [u8; Self::DIGITS / 2]) -> Self {
        Self(bytes)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(str::from_utf8(&self.hex()).map_err(|_| fmt::Error)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PodUid([u8; 16]);

impl PodUid {
    /// A dash would mean nesting in the name of a slice, so kubelet writes underscores there.
    /// The UID of a static pod has neither.
    pub fn parse(text: &[u8]) -> Option<Self> {
        decode_hex(text.iter().copied().filter(|byte| !b"-_".contains(byte))).map(Self)
    }
}

/// Takes exactly two lower-case digits for each byte.
fn decode_hex<const BYTES: usize>(mut digits: impl Iterator<Item = u8>) -> Option<[u8; BYTES]> {
    let mut next = || match digits.next()? {
        digit @ b'0'..=b'9' => Some(digit - b'0'),
        digit @ b'a'..=b'f' => Some(digit - b'a' + 10),
        _ => None,
    };
    let mut bytes = [0; BYTES];
    for byte in &mut bytes {
        *byte = next()? << 4 | next()?;
    }
    digits.next().is_none().then_some(bytes)
}
