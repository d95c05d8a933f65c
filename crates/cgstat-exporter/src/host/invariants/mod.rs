//! Holds the readers of the host's files to slow, plain versions of themselves, on any input.

#[cfg(feature = "podman-labels")]
mod database;

#[cfg(feature = "podman-labels")]
pub use database::database;

use std::collections::HashSet;

use super::fault::Fault;
use super::files::decode_escapes;
use super::machine::{parse_cpuinfo, parse_list};
use super::mountinfo::entries;
use super::passwd::Accounts;
use super::procfs::network::{parse_table, without_ignored};
use super::procfs::process::{parse_open_files_limit, parse_uid};
use super::procfs::{parse_boot_time, parse_meminfo};
use super::reachable::{Entry, Kind, choose};

/// Each byte as the character of that number, so that the plain versions can use `str`.
fn characters(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

fn decimal<T: TryFrom<u128>>(word: &str) -> Option<T> {
    let add = |sum: u128, digit: char| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
    let value = word.chars().try_fold(0, add).filter(|_| !word.is_empty());
    value?.try_into().ok()
}

type Interface = (String, [u64; 8]);

fn interfaces(table: &[u8], most: usize) -> (Vec<Interface>, Result<(), Fault>) {
    let mut found = Vec::new();
    let outcome = parse_table(table, most, &mut HashSet::new(), |name, received, sent| {
        let [[a, b, c, d], [e, f, g, h]] =
            [received, sent].map(|it| [it.bytes, it.packets, it.errors, it.dropped]);
        found.push((characters(name), [a, b, c, d, e, f, g, h]));
    });
    (found, outcome)
}

pub fn net_dev(table: &[u8]) {
    let (found, outcome) = interfaces(table, usize::MAX);
    let text = characters(table);
    let mut names = HashSet::new();
    for (name, counters) in &found {
        assert!(names.insert(name), "{name:?} would repeat its series");
        assert!(!name.is_empty(), "a series would have no interface");
        let is_its_line = |line: &str| {
            let (label, rest) = line.split_once(':').unwrap_or_default();
            let columns: Vec<_> = rest.split_ascii_whitespace().collect();
            let column = |index: usize| decimal(columns.get(index)?);
            label.trim_ascii() == name
                && [0, 1, 2, 3, 8, 9, 10, 11].map(column) == counters.map(Some)
        };
        assert!(text.split('\n').any(is_its_line), "{name:?} is made up");
    }
    if outcome.is_ok() {
        for line in text.split('\n').filter(|line| !line.is_empty()).skip(2) {
            let name = line.split(':').next().unwrap().trim_ascii().to_owned();
            let is_ignored = |prefix| name.to_ascii_lowercase().as_bytes().starts_with(prefix);
            let is_ignored = [&b"lo"[..], b"veth", b"docker", b"nerdctl"].map(is_ignored);
            assert!(
                names.contains(&name) || is_ignored.contains(&true),
                "{name:?} is missing, and no fault says so"
            );
        }
    }
    let shared = interfaces(&without_ignored(table), usize::MAX);
    assert_eq!((&shared.0, shared.1), (&found, outcome));
    for end in [table.len() / 2, table.len().saturating_sub(2)] {
        let (cut_short, _) = interfaces(&table[..end], usize::MAX);
        assert!(found.starts_with(&cut_short), "a cut changed a value");
    }
    if found.len() > 1 {
        let first = found[..1].to_vec();
        assert_eq!(interfaces(table, 1), (first, Err(Fault::TooLarge)));
    }
}

/// `meminfo`, `stat`, `limits` and `status`, which all have a key and then a value.
pub fn keyed(file: &[u8]) {
    let text = characters(file);
    let word = |key: &str| {
        let line = text.split('\n').find(|line| line.starts_with(key))?;
        line[key.len()..].split_ascii_whitespace().next()
    };
    let bytes = |key| u64::try_from(u128::from(decimal::<u64>(word(key)?)?) << 10).ok();
    let expected = ["MemTotal:", "SwapTotal:", "SwapFree:"].map(bytes);
    assert_eq!(
        parse_meminfo(file).map(|it| [it.total, it.swap_total, it.swap_free]),
        expected[0].and(Some(expected)).ok_or(Fault::Malformed)
    );
    assert_eq!(parse_boot_time(file), word("btime ").and_then(decimal));
    assert_eq!(parse_uid(file), word("Uid:").and_then(decimal));
    let limit = word("Max open files").ok_or(Fault::Missing);
    assert_eq!(
        parse_open_files_limit(file),
        limit.and_then(|word| match word {
            "unlimited" => Ok(-1),
            digits => decimal(digits).ok_or(Fault::Malformed),
        })
    );
}

pub fn processors(file: &[u8]) {
    let text = characters(file);
    if let Some(cpus) = parse_list(&text) {
        assert!(cpus.is_sorted_by(|a, b| a < b) && cpus.len() <= 1 << 16);
        let size = |range: &str| {
            let ends: Vec<usize> = range.split('-').map(|it| decimal(it).unwrap()).collect();
            ends[ends.len() - 1] - ends[0] + 1
        };
        assert_eq!(
            cpus.len(),
            text.split_terminator(',').map(size).sum::<usize>()
        );
    }
    let pairs = text.split('\n').filter_map(|line| line.split_once(':'));
    let pairs: Vec<_> =
        (pairs.map(|(key, value)| (key.trim_ascii(), value.trim_ascii()))).collect();
    let socket = |core: usize| pairs[..core].iter().rfind(|pair| pair.0 == "physical id");
    let expected: HashSet<_> = (0..pairs.len())
        .filter(|&line| pairs[line].0 == "core id")
        .map(|line| [socket(line).map_or("", |it| it.1), pairs[line].1].map(String::from))
        .collect();
    let (count, cores) = parse_cpuinfo(file);
    let cores = cores
        .iter()
        .map(|it| [&it.0, &it.1].map(|id| characters(id)));
    assert_eq!(cores.collect::<HashSet<_>>(), expected);
    assert_eq!(count, pairs.iter().filter(|it| it.0 == "processor").count());
}

/// As the C library does, the plain version skips indentation and comments.
pub fn passwd(file: &[u8]) {
    let (accounts, text) = (Accounts::parse(file), characters(file));
    let lines = text.split('\n').map(str::trim_ascii);
    let lines: Vec<Vec<_>> = (lines.filter(|line| !line.starts_with('#')))
        .map(|line| line.split(':').collect())
        .collect();
    let mentioned = text
        .split(|it: char| !it.is_ascii_digit())
        .filter_map(decimal);
    for uid in mentioned.chain([0]).collect::<HashSet<u32>>() {
        let is_its = |fields: &&Vec<&str>| fields.get(2).and_then(|it| decimal(it)) == Some(uid);
        let expected = (lines.iter().find(is_its))
            .map(|fields| (fields[0].into(), fields.get(5).map(|&home| home.into())));
        let found = accounts.find(uid);
        let found = found.map(|(name, home)| (characters(name), home.map(characters)));
        assert_eq!(found, expected, "user {uid}");
    }
}

/// Follows `point` as the kernel does, and returns each mount that it gets into.
fn look_up<'a>(table: &[&'a Entry], point: &[u8]) -> Vec<&'a Entry> {
    let is_top = |it: &Entry| it.parent == it.id || table.iter().all(|row| row.id != it.parent);
    let mut entered: Vec<&Entry> = Vec::new();
    let ends = (1..=point.len()).filter(|&end| point.get(end).is_none_or(|&next| next == b'/'));
    let paths = ends.map(|end| &point[..end]);
    let paths = paths.filter(|path| path.contains(&b'/') && !path.ends_with(b"/"));
    for path in [&b"/"[..]].into_iter().chain(paths) {
        while let Some(next) = table.iter().rfind(|it| {
            *it.point == *path
                && match entered.last() {
                    Some(current) => it.parent == current.id && it.id != current.id,
                    None => is_top(it),
                }
        }) {
            entered.push(next);
        }
    }
    entered
}

pub fn mountinfo(file: &[u8]) {
    let all = entries(file).unwrap();
    let is_latest = |&index: &usize| all[index + 1..].iter().all(|it| it.id != all[index].id);
    let table: Vec<_> = (0..all.len())
        .filter(is_latest)
        .map(|it| &all[it])
        .collect();
    let mut expected: Vec<(_, &[u8], &[u8])> = Vec::new();
    for entry in &table {
        let Kind::Local { device, source } = &entry.kind else {
            continue;
        };
        let entered = look_up(&table, &entry.point);
        let may_hang =
            |it: &&Entry| it.kind == Kind::MayHang && *it.point != *b"/" && it.point != entry.point;
        if entered.last().is_some_and(|last| last.id == entry.id)
            && !entered.iter().any(may_hang)
            && !(expected.iter()).any(|it| it.0 == *device || *it.1 == **source)
        {
            expected.push((*device, source, &entry.point));
        }
    }
    assert_eq!(choose(&all).collect::<Vec<_>>(), expected);
}

/// The kernel's escapes in a mount table, and systemd's in a unit's name.
pub fn escapes(text: &[u8]) {
    let escape = |&byte: &u8| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![byte],
    };
    let escaped: Vec<u8> = text.iter().flat_map(escape).collect();
    assert_eq!(decode_escapes(&escaped, b"\\", 3, 8), text);
    let is_escape =
        |it: &&[u8]| it.starts_with(b"\\x") && it[2..].iter().all(u8::is_ascii_hexdigit);
    let count = text.windows(4).filter(is_escape).count();
    assert_eq!(
        decode_escapes(text, b"\\x", 2, 16).len() + 3 * count,
        text.len()
    );
}
