//! The command line of another process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The contents of `/proc/PID/cmdline`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments(pub Vec<u8>);

impl Arguments {
    fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == 0)
    }

    /// The first argument, without its folder.
    pub fn program(&self) -> &[u8] {
        let first = self.words().next().unwrap_or_default();
        (first.rsplit(|&byte| byte == b'/').next()).unwrap_or_default()
    }

    /// Each value of the option that has any of these names, as `NAME VALUE` or `NAME=VALUE`.
    /// A path may also follow a single letter directly.
    pub fn values<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a [u8]> {
        let mut words = self.words().skip(1);
        std::iter::from_fn(move || {
            loop {
                let word = words.next()?;
                for name in names {
                    match word.strip_prefix(name.as_bytes()) {
                        Some([]) => return words.next(),
                        Some([b'=', value @ ..]) => return Some(value),
                        Some(path @ [b'/', ..]) if name.len() == 2 => return Some(path),
                        _ => {}
                    }
                }
            }
        })
    }

    /// The last value, which is the one that holds.
    pub fn path(&self, names: &[&str]) -> Option<PathBuf> {
        let last = self.values(names).last().filter(|it| !it.is_empty())?;
        Some(Path::new(OsStr::from_bytes(last)).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_are_read_and_the_last_holds() {
        for (line, expected) in [
            ("/bin/d --root /a", Some("/a")),
            ("d --root=/a=b --other c", Some("/a=b")),
            ("d --root /a -g /b", Some("/b")),
            ("d -g/a -group b --root/c", Some("/a")),
            ("d --rootless /a", None),
            ("d --root=", None),
            ("d --root", None),
        ] {
            let arguments = Arguments(line.replace(' ', "\0").into());
            assert_eq!(arguments.program(), b"d");
            assert_eq!(arguments.path(&["--root", "-g"]), expected.map(Into::into));
        }
    }
}
