//! `memory.stat` and `io.stat`, parsed from memory and read from files.

use std::collections::HashMap;
use std::hint::black_box;
use std::path::Path;

use cgstat::{File, Held, Row, Rows, Value, Version, v1, v2};

use crate::subject::{Subject, Work, captured_v2, fixtures, open};
use crate::{Case, Comparison, Group, Ratio, forever, peers};

fn flat_map(contents: &str) -> HashMap<String, u64> {
    let pairs = contents.lines().map(|line| line.split_once(' ').unwrap());
    pairs
        .map(|(key, value)| (key.to_owned(), value.parse().unwrap()))
        .collect()
}

fn nested_map(contents: &str) -> HashMap<String, HashMap<String, u64>> {
    let field = |word: &str| {
        let (key, value) = word.split_once('=')?;
        Some((key.to_owned(), value.parse().ok()?))
    };
    let rows = contents.lines().filter_map(|line| line.split_once(' '));
    rows.map(|(device, fields)| {
        (
            device.to_owned(),
            fields.split(' ').filter_map(field).collect(),
        )
    })
    .collect()
}

pub fn drain<T: Row>(rows: Rows<'_, T>) {
    for row in rows {
        black_box(row.unwrap());
    }
}

/// The least that a held read can cost: its system call, into a buffer that is set up once.
pub fn bare_pread<T>(held: Held<T>) -> impl FnMut() + Send {
    let mut buffer = [0; 4096];
    move || _ = black_box(nix::sys::uio::pread(&held, &mut buffer, 0).unwrap())
}

pub fn parse_memory_v2() -> Group {
    parse_memory("parse v2 memory.stat", &captured_v2(), v2::MEMORY_STAT)
}

pub fn parse_memory_v1() -> Group {
    let dir = fixtures().join("hybrid-linux-6.1/root/sys/fs/cgroup/memory/demo");
    parse_memory("parse v1 memory.stat", &dir, v1::MEMORY_STAT)
}

fn parse_memory<T: Value>(name: &'static str, dir: &Path, file: File<T>) -> Group {
    let path = dir.join(file.name());
    let contents = forever(std::fs::read_to_string(&path).unwrap());
    let cases = vec![
        Case::shared("HashMap", move || flat_map(black_box(contents))),
        Case::shared("cgstat", move || {
            file.parse(black_box(contents.as_bytes())).unwrap()
        }),
    ];
    let comparisons = vec![Comparison {
        case: "cgstat",
        against: &["HashMap"],
        ratio: Ratio::Speed,
    }];
    Group {
        comparisons,
        ..Group::new(name, &path, cases)
    }
}

pub fn parse_io() -> Group {
    let path = captured_v2().join("io.stat");
    let contents = forever(std::fs::read_to_string(&path).unwrap());
    let cases = vec![
        Case::shared("HashMap", move || nested_map(black_box(contents))),
        Case::shared("cgstat", move || {
            drain(v2::IO_STAT.parse_rows(black_box(contents.as_bytes())))
        }),
    ];
    Group::new("parse io.stat", &path, cases)
}

pub fn memory(subject: &Subject) -> Option<Group> {
    let mut group = match subject.version {
        Version::V1 => read_memory(&subject.memory, v1::MEMORY_STAT),
        Version::V2 => read_memory(&subject.memory, v2::MEMORY_STAT),
    };
    group.cases.extend(peers::cases(Work::MemoryStat, subject));
    Some(group)
}

fn read_memory<T: Value>(dir: &Path, file: File<T>) -> Group {
    let path = forever(dir.join(file.name()));
    let dir = open(dir);
    let cases = vec![
        Case::shared("read_to_string, HashMap", move || {
            flat_map(&std::fs::read_to_string(path).unwrap())
        }),
        Case::shared("Dir::read", move || dir.read(file).unwrap()),
        Case::new("held", move || {
            let mut held = dir.hold(file).unwrap();
            move || held.read().unwrap()
        }),
        Case::new("bare pread", move || bare_pread(dir.hold(file).unwrap())),
    ];
    Group::new("memory.stat", path, cases)
}

pub fn io(subject: &Subject) -> Option<Group> {
    let path = forever(subject.with_io_stat().join("io.stat"));
    let dir = open(&subject.with_io_stat());
    let mut cases = vec![
        Case::shared("read_to_string, HashMap", move || {
            nested_map(&std::fs::read_to_string(path).unwrap())
        }),
        Case::shared("Dir::rows", move || drain(dir.rows(v2::IO_STAT).unwrap())),
        Case::new("held", move || {
            let mut held = dir.hold(v2::IO_STAT).unwrap();
            move || drain(held.rows().unwrap())
        }),
        Case::new("bare pread", move || {
            bare_pread(dir.hold(v2::IO_STAT).unwrap())
        }),
    ];
    cases.extend(peers::cases(Work::IoStat, subject));
    Some(Group::new("io.stat", path, cases))
}
