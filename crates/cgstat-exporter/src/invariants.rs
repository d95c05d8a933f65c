//! What must hold on any input. The fuzz targets call these functions, and so do seeded tests.

use std::sync::{Arc, LazyLock};

use crate::cgroups::{Filter, Selection};
use crate::host::invariants as host;
use crate::identity::invariants as identity;
use crate::metrics::Subject;
use crate::model::{Component, ContainerId};
use crate::telemetry::Telemetry;

#[cfg(feature = "podman-labels")]
pub use host::database;

const ID: &str = "abababababababababababababababababababababababababababababababab";
const OTHER_ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
#[rustfmt::skip]
const PATH_WORDS: &[&str] = &[
    "/", "/", "/", "/", "*", "-", "_", ":", "7", "\\x2d", "\\x", "\"", "\u{fffd}", ID, ID, OTHER_ID,
    ".scope", ".scope", ".slice", ".service", ".mount", "/system.slice", "/user-7.slice", "/user@7.service",
    "/docker", "/docker-", "/libpod-", "/libpod-payload-", "/libpod-conmon-", "/libpod_parent",
    "/machine-libpod_pod_", "/crio-", "/crio-conmon-", "cri-containerd-", ":cri-containerd:", "/container",
    "/kubepods", "/pod", "-pod", "11111111-2222-3333-4444-555555555555",
    "/lxc", "/lxc.payload.", "/qemu.slice", "/machine-", "qemu\\x2d1\\x2d", ".libvirt-qemu",
    "/systemd-nspawn@", "/payload", "/slurm", "/slurmstepd.scope", "/uid_7", "/job_7", "/step_",
    "/s0123456789ABC",
];
#[rustfmt::skip]
const NET_DEV_WORDS: &[&str] = &[
    "\n", "\n", "\n  eth0:", "\neth1:", "\n lo:", "\nVeth", ":", " 1 2 3 4", " 5 6 7 8 9 10 11",
    " 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16", " 18446744073709551615",
];
#[rustfmt::skip]
const KEYED_WORDS: &[&str] = &[
    "\nMemTotal:", "\nSwapTotal:", "\nSwapFree:", "\nbtime ", "\nUid:", "\nMax open files", " ", "\t", "7",
    " kB", " unlimited", "4294967295", "18014398509481983", "9223372036854775807",
];
#[rustfmt::skip]
const PROCESSOR_WORDS: &[&str] = &[
    "\nprocessor\t: ", "\nphysical id\t: ", "\ncore id\t\t: ", "0", "1", "7", "65535", "-", ",", "+",
];
#[rustfmt::skip]
const PASSWD_WORDS: &[&str] = &[
    "\n", "\r\n", "\n#", "\n ", "ann", "bob", ":", ":x:0", ":x:7", ":x:4294967295", ":7::/home/ann", ":/bin/sh",
];
#[rustfmt::skip]
const MOUNT_WORDS: &[&str] = &[
    "\n1 0 8:0 / / rw - ext4 /dev/root rw", "\n2 1 8:1 / /a", "\n3 1 8:2 / /a", "\n4 2 8:3 / /a",
    "\n5 3 8:1 / /a", "\n6 4 8:4 / /a", "\n1 6 8:5 / /", "\n7 7 8:6 / /", "/a", "/b", "\\040",
    " rw - xfs /dev/a", " rw - xfs /dev/b", " rw shared:1 - zfs c", " rw - nfs server:/", " rw - tmpfs none",
];
const ESCAPE_WORDS: &[&str] = &["\\", "\\x", "1", "d", "040", "+", "\n", " "];

/// Spells out a word for each byte from 128 up, so that short inputs reach deep shapes. After 255,
/// a byte stands for itself.
fn expand(input: &[u8], words: &[&str]) -> Vec<u8> {
    let (mut text, mut bytes) = (Vec::new(), input.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            0..128 => text.push(byte),
            255 => text.extend(bytes.next()),
            _ => text.extend(words[usize::from(byte - 128) % words.len()].bytes()),
        }
    }
    text
}

pub fn gzip(input: &[u8]) {
    static OWN_METRICS: LazyLock<String> = LazyLock::new(|| {
        let mut text = String::new();
        Telemetry::new().unwrap().write(&mut text).unwrap();
        text
    });
    crate::expose::invariants::gzip(input, &OWN_METRICS);
}

/// The first byte chooses the file.
pub fn host_files(input: &[u8]) {
    type Check = fn(&[u8]);
    const FILES: [(Check, &[&str]); 6] = [
        (host::net_dev, NET_DEV_WORDS),
        (host::keyed, KEYED_WORDS),
        (host::processors, PROCESSOR_WORDS),
        (host::passwd, PASSWD_WORDS),
        (host::mountinfo, MOUNT_WORDS),
        (host::escapes, ESCAPE_WORDS),
    ];
    if let [choice, contents @ ..] = input {
        let (check, words) = FILES[usize::from(*choice) % FILES.len()];
        check(&expand(contents, words));
    }
}

/// A byte of options, a path, and then patterns, each after a NUL, which no path can hold.
pub fn paths(input: &[u8]) {
    let [options, input @ ..] = input else { return };
    let text = expand(input, PATH_WORDS);
    let mut parts = text.split(|&byte| byte == 0);
    let names: Vec<_> = names_in(parts.next().unwrap_or_default());
    let path = [b"/", &names.join(&b'/')[..]].concat();

    let components: Vec<_> = Component::all_of(&path).collect();
    assert!(
        components
            .iter()
            .map(|it| it.name)
            .eq(names.iter().copied())
    );
    for (depth, cgroup) in components.iter().enumerate() {
        assert_eq!([cgroup.above(), b"/", cgroup.name].concat(), cgroup.path);
        let parent = depth.checked_sub(1).map(|above| components[above].path);
        assert_eq!(cgroup.parent().map(|it| it.path), parent);
        assert!(ContainerId::parse(cgroup.name).is_none_or(|id| id.hex() == cgroup.name));
    }

    let subject = Subject::of_cgroup(&path, &Arc::new(identity::check(&path)));
    assert_eq!(subject.path(), path);
    assert_eq!(read_labels(subject.labels()), [("id", path.clone())]);

    let mut selection = Selection {
        max_depth: (options & 7 > 0).then_some(u16::from(options & 7)),
        ..Selection::default()
    };
    for (index, pattern) in parts.take(5).enumerate() {
        match options >> (3 + index) & 1 {
            0 => &mut selection.include,
            _ => &mut selection.exclude,
        }
        .push(String::from_utf8_lossy(pattern).into());
    }
    check_filter(&selection, &path, &names);
}

fn names_in(path: &[u8]) -> Vec<&[u8]> {
    let names = path.split(|&byte| byte == b'/');
    names.filter(|name| !name.is_empty()).collect()
}

/// Reads labels as Prometheus does, and turns the marks of raw bytes back into those bytes.
fn read_labels(text: &[u8]) -> Vec<(&str, Vec<u8>)> {
    let (mut rest, mut labels) = (str::from_utf8(text).unwrap(), Vec::new());
    while let Some((name, quoted)) = rest.split_once("=\"") {
        let (mut characters, mut value) = (quoted.chars(), Vec::new());
        let mut next = || characters.next().expect("the value has no end");
        loop {
            match next() {
                '"' => break,
                '\n' => panic!("a value breaks the line"),
                '\\' => value.push(match next() {
                    'n' => b'\n',
                    escaped @ ('"' | '\\') => escaped as u8,
                    other => panic!("\\{other} is no escape"),
                }),
                '\u{fffd}' => value
                    .push(u8::from_str_radix(&String::from_iter([next(), next()]), 16).unwrap()),
                other => value.extend(other.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        labels.push((name, value));
        rest = characters.as_str();
        rest = rest.strip_prefix(',').unwrap_or(rest);
    }
    assert_eq!(rest, "");
    labels
}

/// The filter judges a step at a time, and must agree with a look at the whole path.
fn check_filter(selection: &Selection, path: &[u8], names: &[&[u8]]) {
    let covers = |pattern: &String| {
        let pattern = names_in(pattern.as_bytes());
        pattern.len() <= names.len() && pattern.iter().zip(names).all(|(a, b)| is_match(a, b))
    };
    let expected = (selection.include.is_empty() || selection.include.iter().any(covers))
        && !selection.exclude.iter().any(covers)
        && (selection.max_depth).is_none_or(|most| names.len() <= most.into());
    let filter = Filter::new(selection, crate::identity::is_inner);
    assert_eq!(filter.includes(path), expected, "{selection:?}");
}

/// Keeps every length of `name` that the pattern so far can match.
fn is_match(pattern: &[u8], name: &[u8]) -> bool {
    let mut lengths = vec![0];
    for &byte in pattern {
        match (byte, lengths.first()) {
            (_, None) => return false,
            (b'*', Some(&shortest)) => lengths = (shortest..=name.len()).collect(),
            _ => lengths.retain_mut(|length| {
                *length += 1;
                name.get(*length - 1) == Some(&byte)
            }),
        }
    }
    lengths.contains(&name.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_sign_is_no_digit_of_an_escape() {
        super::host::escapes(br"machine-a\x+1.scope");
    }

    /// The input clears the page number of a frame in the log, and mends the checksums.
    #[test]
    #[cfg(feature = "podman-labels")]
    fn a_log_ends_at_a_frame_of_page_zero() {
        super::database(&[0x55, 0x39, 0x8a, 0xd3, 0]);
    }

    /// Mostly words, after the byte that makes the target's choices.
    fn input() -> impl Strategy<Value = Vec<u8>> {
        let byte = prop_oneof![20 => 128..=254_u8, 1 => Just(0), 1 => any::<u8>()];
        (any::<u8>(), prop::collection::vec(byte, 0..24))
            .prop_map(|(first, rest)| [vec![first], rest].concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn paths(input in input()) {
            super::paths(&input);
        }

        #[test]
        fn host_files(input in input()) {
            super::host_files(&input);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn gzip(input in prop::collection::vec(any::<u8>(), 0..100)) {
            super::gzip(&input);
        }

        #[test]
        #[cfg(feature = "podman-labels")]
        fn database(input in prop::collection::vec(any::<u8>(), 1..14)) {
            super::database(&input);
        }
    }
}
