//! The storage library's lists of containers.
//!
//! A list is rewritten for each container that is made, and holds all that were never removed. So
//! it is never parsed whole. It is searched from its end, where the new ones are, for the key `id`,
//! and only the object around the wanted key is parsed.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;
use serde::Deserialize;

use super::json::{Few, Text};
use crate::host::{Fault, Fingerprint, HostDir, optional};
use crate::model::{ContainerId, Origin};

/// Holds the containers that were started with `--rm`.
const VOLATILE: &str = "volatile-containers.json";
/// Each list, and whether it is below the run root.
const FILES: [(&str, bool); 3] = [
    ("containers.json", false),
    (VOLATILE, false),
    (VOLATILE, true),
];
/// About 140,000 containers.
const MAX_BYTES: u64 = 64 << 20;
const CHUNK_BYTES: u64 = 16 << 10;
/// Room for the key, the ID and any indentation between them.
const KEY_BYTES: u64 = 256;
/// How far an entry reaches on either side of its ID: usually, and at most.
const REACHES: [u64; 2] = [1 << 10, 128 << 10];
const KEY: &[u8] = b"\"id\"";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listed {
    id: Text,
    /// The name inside `metadata` is not changed by a rename.
    pub names: Few<Text>,
    pub layer: Text,
    pub created: Text,
    pub metadata: Text,
}

/// Where a container's entry was last read.
#[derive(Clone, Copy, Default)]
pub struct Bookmark {
    list: usize,
    offset: u64,
    /// The state that the list was in.
    proof: Fingerprint,
}

#[derive(Default)]
pub struct Lists([List; FILES.len()]);

impl Lists {
    /// For a thread that has only the store's origin. It begins a round as [`Self::begin`] does.
    pub fn open(&mut self, origin: &Origin) -> Result<(), Fault> {
        let open = |root: &Path| HostDir::open(root)?.child(origin.dir.as_os_str().as_bytes());
        let run_dir = open(origin.run.as_ref().unwrap_or(&origin.root));
        self.begin(&open(&origin.root)?, run_dir.as_ref().map_err(|&it| it));
        Ok(())
    }

    /// Looks at each file once, and forgets what it knew of those that have changed.
    pub fn begin(&mut self, dir: &HostDir, run_dir: Result<&HostDir, Fault>) {
        for (list, (name, is_in_run_root)) in self.0.iter_mut().zip(FILES) {
            let dir = if is_in_run_root { run_dir } else { Ok(dir) };
            let opened = optional(dir.and_then(|dir| dir.file(format_args!("{name}"))));
            (list.file, list.fault) = (None, None);
            match opened {
                Ok(Some((_, stamp))) if stamp.size > MAX_BYTES => {
                    list.fault = Some(Fault::TooLarge)
                }
                Ok(Some((file, stamp))) => {
                    if stamp.state != list.proof {
                        *list = List {
                            proof: stamp.proof(),
                            size: stamp.size,
                            unsearched: stamp.size,
                            ..List::default()
                        };
                    }
                    list.file = Some(file);
                }
                Ok(None) => *list = List::default(),
                Err(fault) => list.fault = Some(fault),
            }
        }
    }

    pub fn end(&mut self) {
        for list in &mut self.0 {
            list.file = None;
        }
    }

    /// Whether the entry is known to be as it was when it was read.
    pub fn is_current(&self, bookmark: &Bookmark) -> bool {
        let list = &self.0[bookmark.list];
        list.file.is_some() && list.proof == bookmark.proof && list.proof != Fingerprint::default()
    }

    /// The lists take turns, so a long one does not delay a find at the end of another.
    pub fn find(&mut self, id: &ContainerId) -> Result<Bookmark, Fault> {
        let key = Fingerprint::of(&id.hex()[..]);
        loop {
            for (index, list) in self.0.iter().enumerate() {
                if let Some(&offset) = list.offsets.get(&key).filter(|_| list.file.is_some()) {
                    return Ok(Bookmark {
                        list: index,
                        offset,
                        proof: list.proof,
                    });
                }
            }
            let searched = self.0.iter_mut().map(List::search_further);
            if searched.filter(|&has_searched| has_searched).count() == 0 {
                let fault = self.0.iter_mut().find_map(|list| list.check().err());
                return Err(fault.unwrap_or(Fault::Missing));
            }
        }
    }

    /// Reads an entry. It stays at its bookmark until one before it is removed or renamed.
    pub fn read(&mut self, id: &ContainerId, bookmark: &mut Bookmark) -> Result<Listed, Fault> {
        let list = &self.0[bookmark.list];
        if bookmark.offset > 0
            && let Ok(listed) = list.entry(id, bookmark.offset, REACHES[0])
        {
            bookmark.proof = list.proof;
            return Ok(listed);
        }
        let found = self.find(id)?;
        let entry = |reach| self.0[found.list].entry(id, found.offset, reach);
        let listed = entry(REACHES[0]).or_else(|_| entry(REACHES[1]))?;
        *bookmark = found;
        Ok(listed)
    }
}

#[derive(Default)]
struct List {
    /// Open during a round, unless it is missing or `fault` says why not.
    file: Option<File>,
    fault: Option<Fault>,
    proof: Fingerprint,
    size: u64,
    /// So many bytes at the start have yet to be searched.
    unsearched: u64,
    /// Where the keys in the other bytes are, by the fingerprint of the ID.
    offsets: HashMap<Fingerprint, u64>,
    /// Once it has been checked: whether the file begins and ends as a list does.
    is_whole: Option<bool>,
}

impl List {
    fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>, Fault> {
        let mut bytes = vec![0; range.end.min(self.size).saturating_sub(range.start) as usize];
        let file = self.file.as_ref().ok_or(Fault::Missing)?;
        file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }

    /// False if nothing is left that can be searched.
    fn search_further(&mut self) -> bool {
        if self.unsearched == 0 || self.file.is_none() || self.fault.is_some() {
            return false;
        }
        let start = self.unsearched.saturating_sub(CHUNK_BYTES);
        match self.bytes(start..self.unsearched + KEY_BYTES) {
            Ok(chunk) => {
                for at in memmem::find_iter(&chunk, KEY) {
                    if let Some(id) = id_after_key(&chunk[at + KEY.len()..]) {
                        self.offsets.insert(Fingerprint::of(id), start + at as u64);
                    }
                }
                self.unsearched = start;
            }
            Err(fault) => self.fault = Some(fault),
        }
        true
    }

    /// Whether it can be believed that a container which was not found is not in the list.
    fn check(&mut self) -> Result<(), Fault> {
        self.fault.map_or(Ok(()), Err)?;
        if self.file.is_some() && self.is_whole.is_none() {
            let start = self.bytes(0..REACHES[0])?;
            let end = self.bytes(self.size.saturating_sub(REACHES[0])..self.size)?;
            let (start, end) = (start.trim_ascii(), end.trim_ascii());
            self.is_whole =
                Some(start == b"null" || start.starts_with(b"[") && end.ends_with(b"]"));
        }
        match self.is_whole {
            Some(false) => Err(Fault::Malformed),
            _ => Ok(()),
        }
    }

    fn entry(&self, id: &ContainerId, offset: u64, reach: u64) -> Result<Listed, Fault> {
        let start = offset.saturating_sub(reach);
        let text = self.bytes(start..offset + reach)?;
        let brace = (text.get(..(offset - start) as usize)).and_then(start_of_object);
        let object = &text[brace.ok_or(Fault::Malformed)?..];
        let listed = Listed::deserialize(&mut serde_json::Deserializer::from_slice(object))?;
        (*listed.id == id.hex())
            .then_some(listed)
            .ok_or(Fault::Malformed)
    }
}

/// Quotes within a string are escaped, so no name or other text can pass for a key and its value.
fn id_after_key(text: &[u8]) -> Option<&[u8]> {
    let value = text.trim_ascii_start().strip_prefix(b":")?;
    let string = value.trim_ascii_start().strip_prefix(b"\"")?;
    let (id, rest) = string.split_at_checked(ContainerId::DIGITS)?;
    rest.starts_with(b"\"").then_some(id)
}

/// The brace of the object that is open at the end of `text`, which is outside any string.
fn start_of_object(text: &[u8]) -> Option<usize> {
    let (mut depth, mut is_in_string) = (0_usize, false);
    for (at, byte) in text.iter().enumerate().rev() {
        match byte {
            b'"' => {
                let backslashes = text[..at].iter().rev().take_while(|&&it| it == b'\\');
                is_in_string ^= backslashes.count() % 2 == 0;
            }
            _ if is_in_string => {}
            b'}' => depth += 1,
            b'{' if depth == 0 => return Some(at),
            b'{' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// The keys are sorted, so `created` and `flags` come before `id`.
        #[test]
        fn each_entry_is_found_through_any_changes(versions in prop::collection::vec((
            any::<bool>(),
            prop::collection::btree_map(0..40_u8, (prop::collection::vec(prop::sample::select(vec![
                "\"", "\\", "{", "}", "[", "]", ",", "id", "é", "DECOY", "PADDING",
            ]), 0..6), 0..900_usize), 0..40),
        ), 1..4)) {
            let folder = tempfile::TempDir::new().unwrap();
            let dir = HostDir::open(folder.path()).unwrap();
            let hex = |number: u8| format!("{number:064x}");
            let (mut lists, mut bookmarks) = (Lists::default(), [Bookmark::default(); 40]);
            for (is_pretty, containers) in versions {
                let text_of = |(pieces, padding): &(Vec<&str>, usize)| {
                    let decoy = format!(r#"{{"id":"{}"}}"#, hex(0));
                    pieces.concat().replace("DECOY", &decoy).replace("PADDING", &"x".repeat(*padding))
                };
                let entries = containers.iter().map(|(&number, text)| {
                    let text = text_of(text);
                    json!({"created": text, "flags": {"a": {"b": text}}, "id": hex(number), "names": [text, hex(1)]})
                });
                let list = json!(entries.collect::<Vec<_>>());
                let list = if is_pretty { format!("{list:#}\n").replace('\n', "\r\n") } else { list.to_string() };
                std::fs::write(folder.path().join(FILES[0].0), list).unwrap();
                lists.begin(&dir, Err(Fault::Missing));
                for (number, bookmark) in (0..).zip(&mut bookmarks) {
                    let listed = lists.read(&ContainerId::parse(hex(number).as_bytes()).unwrap(), bookmark);
                    let expected = containers.get(&number).map(|text| text_of(text).into_bytes());
                    prop_assert_eq!(listed.map(|it| it.names[0].to_vec()), expected.ok_or(Fault::Missing));
                }
            }
        }
    }
}
