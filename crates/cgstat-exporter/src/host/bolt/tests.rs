use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

#[path = "../../../tests/exporter/support/bolt.rs"]
mod writer;
use writer::{Bolt, Item, PAGE_BYTES};

fn open(bytes: &[u8]) -> (Database, PathBuf, TempDir) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("db");
    fs::write(&path, bytes).unwrap();
    let database = Database::open(&HostDir::open(folder.path()).unwrap(), "db");
    (database.unwrap(), path, folder)
}

/// Lists the keys, and then looks up each.
fn copy(bucket: &Bucket<'_>, depth: usize) -> Result<Bolt, Fault> {
    let (mut listed, mut copied) = (Vec::new(), Bolt::default());
    bucket.for_each(|key, value| listed.push((key.to_vec(), value.is_some())))?;
    for (key, is_value) in listed {
        let item = match is_value {
            true => Item::Value(bucket.get(&key)?),
            false if depth > 4 => return Err(Fault::TooLarge),
            false => Item::Bucket(copy(&bucket.bucket(&key)?, depth + 1)?),
        };
        copied.0.insert(key, item);
    }
    Ok(copied)
}

fn buckets() -> impl Strategy<Value = Bolt> {
    let bucket = |item| {
        let key = prop::collection::vec(1..5_u8, 1..4);
        prop::collection::btree_map(key, item, 0..14).prop_map(Bolt)
    };
    let lengths = prop::sample::select(vec![0, 3, 20, 1500]);
    let value = (any::<u8>(), lengths).prop_map(|(byte, length)| Item::Value(vec![byte; length]));
    bucket(
        (value.prop_recursive(2, 40, 6, move |item| bucket(item).prop_map(Item::Bucket))).boxed(),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn finds_each_key_and_no_other(written in buckets()) {
        let (database, ..) = open(&written.bytes());
        prop_assert_eq!(database.read(|root| copy(&root, 0)), Ok(written));
        for absent in [&[0][..], &[2, 0], &[9]] {
            prop_assert_eq!(database.read(|root| root.get(absent)), Err(Fault::Missing));
        }
    }

    #[test]
    fn a_damaged_file_gives_an_answer_or_a_lasting_fault(
        written in buckets(),
        changes in prop::collection::vec((any::<usize>(), 0..80_usize, any::<u8>()), 1..6),
    ) {
        let mut bytes = written.bytes();
        for (page, offset, byte) in changes {
            let at = page % (bytes.len() / PAGE_BYTES) * PAGE_BYTES + offset;
            bytes[at] = byte;
        }
        let fault = open(&bytes).0.read(|root| copy(&root, 0)).err();
        prop_assert!(!fault.is_some_and(Fault::is_transient), "{fault:?}");
    }
}

fn commit(file: &mut Vec<u8>, number: u64) {
    (Bolt::default().put(&["commit"], [number as u8])).commit(file, number);
}

#[test]
fn the_latest_whole_commit_holds() {
    let mut file = Bolt::default().bytes();
    for number in 1..5 {
        commit(&mut file, number);
        let found = |file: &[u8]| open(file).0.read(|root| root.get(b"commit"));
        assert_eq!(found(&file), Ok(vec![number as u8]));
        let mut torn = file.clone();
        torn[number as usize % 2 * PAGE_BYTES + 64] ^= 64;
        assert_eq!(
            found(&torn).ok(),
            (number > 1).then(|| vec![number as u8 - 1])
        );
    }
    for garbage in [&[][..], &[7; 5000]] {
        assert_eq!(open(garbage).0.read(|_| Ok(())), Err(Fault::Malformed));
    }
}

#[test]
fn an_answer_that_a_commit_overtook_is_not_given() {
    for (commits, expected) in [(2, Ok(vec![2])), (100, Err(Fault::Busy))] {
        let (mut file, mut number) = (Bolt::default().bytes(), 0);
        let (database, path, _folder) = open(&file);
        let found = database.read(|root| {
            if number < commits {
                number += 1;
                commit(&mut file, number);
                fs::write(&path, &file).unwrap();
            }
            root.get(b"commit")
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn a_branch_that_leads_to_itself_ends() {
    let mut written = Bolt::default();
    for key in ["a", "b", "c", "d"] {
        written.put(&[key], "");
    }
    let mut file = written.bytes();
    let top = file.len() - PAGE_BYTES;
    file.copy_within(top..top + 8, top + 24);
    let (database, ..) = open(&file);
    assert_eq!(database.read(|it| it.get(b"a")), Err(Fault::Malformed));
    assert_eq!(
        database.read(|it| it.for_each(|_, _| {})),
        Err(Fault::Malformed)
    );
}
