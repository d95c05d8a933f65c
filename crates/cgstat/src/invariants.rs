//! What must hold for any input, shared by the property tests and the fuzz targets.
//!
//! Each function feeds a group of parsers the same bytes twice, whole and in pieces of the given
//! sizes, and panics unless the results agree. No released build has this module.

use std::fmt::Write;
use std::path::Component;

use crate::file::Delivery;
use crate::hierarchy::{membership, mountinfo};
use crate::parse::{Source, scan_value};
use crate::{Error, File, PageSize, Row, Rows, Value, v1, v2};

/// Files of a word or two.
pub fn scalars(contents: &[u8], sizes: &[usize]) {
    value(v2::MEMORY_CURRENT, contents, sizes);
    value(v2::MEMORY_MAX, contents, sizes);
    value(v2::CGROUP_FREEZE, contents, sizes);
    value(v2::CPU_WEIGHT_NICE, contents, sizes);
    value(v2::CPU_MAX, contents, sizes);
    value(v2::CPU_UCLAMP_MAX, contents, sizes);
    value(v2::CGROUP_TYPE, contents, sizes);
    value(v2::CGROUP_CONTROLLERS, contents, sizes);
    value(v2::CPUSET_CPUS_PARTITION, contents, sizes);
    value(v2::IO_PRIO_CLASS, contents, sizes);
    value(v1::FREEZER_STATE, contents, sizes);
}

/// Files of `key value` lines.
pub fn flat_keyed(contents: &[u8], sizes: &[usize]) {
    value(v2::MEMORY_STAT, contents, sizes);
    value(v1::MEMORY_STAT, contents, sizes);
    value(v2::CPU_STAT, contents, sizes);
    value(v2::CPU_STAT_LOCAL, contents, sizes);
    value(v1::MEMORY_OOM_CONTROL, contents, sizes);
    rows(v2::MISC_CURRENT, contents, sizes);
    rows(v2::MISC_MAX, contents, sizes);
}

/// Files of `subject key=value ...` lines.
pub fn nested_keyed(contents: &[u8], sizes: &[usize]) {
    value(v2::CPU_PRESSURE, contents, sizes);
    rows(v2::MEMORY_NUMA_STAT, contents, sizes);
    rows(v2::RDMA_CURRENT, contents, sizes);
    rows(v2::RDMA_MAX, contents, sizes);
    rows(v2::RDMA_EVENTS, contents, sizes);
    rows(v2::IO_STAT.entries(), contents, sizes);
}

/// Files with rows for block devices.
pub fn devices(contents: &[u8], sizes: &[usize]) {
    rows(v2::IO_STAT, contents, sizes);
    rows(v2::IO_MAX, contents, sizes);
    rows(v2::IO_WEIGHT, contents, sizes);
    rows(v1::BLKIO_THROTTLE_IO_SERVICED, contents, sizes);
}

/// Lists of numbers.
pub fn lists(contents: &[u8], sizes: &[usize]) {
    rows(v2::CGROUP_PROCS, contents, sizes);
    rows(v2::CPUSET_CPUS, contents, sizes);
    rows(v1::CPUACCT_USAGE_PERCPU, contents, sizes);
    rows(v1::CPUACCT_USAGE_ALL, contents, sizes);
    PageSize::of_file(contents).map(v1::hugetlb_rsvd_max_usage_in_bytes);
}

/// Reads `contents` as a mount table and as a `/proc/PID/cgroup`, each skipping the other's lines.
/// No cgroup may resolve to a place above its mount.
pub fn mounts(contents: &[u8]) {
    for mount in mountinfo::parse(contents) {
        assert!(mount.path().has_root() && mount.root().has_root());
        let path = membership::path_in(contents, &mount);
        if let Some((_, below)) = path.and_then(|path| membership::locate(mount.root(), path)) {
            assert!(
                below
                    .components()
                    .all(|name| matches!(name, Component::Normal(_)))
            );
        }
    }
}

fn value<T: Value + PartialEq>(file: File<T>, contents: &[u8], sizes: &[usize]) {
    let source = Source::Chunks(contents, sizes);
    let whole = file.parse(contents);
    assert_eq!(
        whole,
        scan_value(source, file.name.as_bytes(), Delivery::Paged)
    );
    whole.inspect_err(is_one_line).ok();
}

fn rows<T: Row + PartialEq>(file: File<T>, contents: &[u8], sizes: &[usize]) {
    let mut pieces = Rows::new(
        Source::Chunks(contents, sizes),
        file.delivered(Delivery::Paged),
    );
    for (index, row) in file.parse_rows(contents).enumerate() {
        assert!(index < contents.len(), "a row took no input");
        assert_eq!(Some(&row), pieces.next().as_ref());
        row.inspect_err(is_one_line).ok();
    }
    assert_eq!(pieces.next(), None);
}

fn is_one_line(error: &Error) {
    let mut message = String::new();
    write!(message, "{error}").unwrap();
    assert!(!message.contains(char::is_control));
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    /// The fuzz dictionary: one quoted token a line, with `\xNN` escapes.
    fn tokens() -> Vec<Vec<u8>> {
        let unescape = |line: &str| {
            let mut parts = line.trim_matches('"').split("\\x");
            let mut token = parts.next().unwrap().as_bytes().to_vec();
            for part in parts {
                token.push(u8::from_str_radix(&part[..2], 16).unwrap());
                token.extend(part[2..].bytes());
            }
            token
        };
        include_str!("tokens.dict").lines().map(unescape).collect()
    }

    fn contents() -> impl Strategy<Value = Vec<u8>> {
        let piece = prop_oneof![
            40 => select(tokens()),
            10 => Just(b"\n".to_vec()),
            10 => any::<u32>().prop_map(|number| number.to_string().into_bytes()),
            2 => vec(any::<u8>(), 1..4),
            // Puts whatever follows near the edge of the window.
            1 => (select(&b"\n 7x"[..]), 4000..4200_usize).prop_map(|(byte, len)| vec![byte; len]),
        ];
        prop_oneof![vec(piece.clone(), 0..4), vec(piece, 0..40)].prop_map(|pieces| pieces.concat())
    }

    /// Read a byte at a time, a line is never whole in the window, so it takes no shortcut.
    #[test]
    fn a_kernel_line_with_one_byte_changed_reads_the_same_without_shortcuts() {
        for line in [
            "some avg10=0.07 avg60=12.34 avg300=99.99 total=9999999999999999999\n",
            "full avg10=10.00 avg60=0.00 avg300=0.10 total=0\n",
            "259:429496729 rbytes=1 wbytes=20 rios=3 wios=4 dbytes=5 dios=6\n",
            "8:0 rbps=9223372036854771712 wbps=2\n",
            "8:16 Discard 9999999999999999999\n",
            "8:0\n",
            "Total 5\n",
        ] {
            for at in 0..line.len() {
                for new in ["", "0", "9", ".", " ", ":", "=", "x", "\n"] {
                    for removed in [0, 1] {
                        let changed =
                            [&line[..at], new, &line[at + removed..], "some ?\n"].concat();
                        super::nested_keyed(changed.as_bytes(), &[1]);
                        super::devices(changed.as_bytes(), &[1]);
                    }
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(275),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_chunking_gives_the_same_result(
            contents in contents(),
            sizes in vec(prop_oneof![1..8_usize, 1..5000_usize], 1..6),
        ) {
            use super::*;

            for group in [scalars, flat_keyed, nested_keyed, devices, lists] {
                group(&contents, &sizes);
            }
            mounts(&contents);
        }
    }
}
