//! Writes BoltDB databases. The guest suites read those of the real runtimes.

use std::collections::BTreeMap;

pub const PAGE_BYTES: usize = 512;
/// So few that small buckets have branches too.
const ELEMENTS_PER_NODE: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bolt(pub BTreeMap<Vec<u8>, Item>);

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Value(Vec<u8>),
    Bucket(Bolt),
}

impl Bolt {
    /// The last part of `path` is the key, and the others are the buckets around it.
    pub fn put(&mut self, path: &[&str], value: impl AsRef<[u8]>) -> &mut Self {
        let (name, rest) = path.split_first().unwrap();
        let bucket = Item::Bucket(Self::default());
        match self.0.entry(name.as_bytes().into()).or_insert(bucket) {
            Item::Bucket(inner) if !rest.is_empty() => drop(inner.put(rest, value)),
            item => *item = Item::Value(value.as_ref().into()),
        }
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut file = vec![0; 2 * PAGE_BYTES];
        self.commit(&mut file, 0);
        file
    }

    /// Appends the pages, and writes the one of the file's first two that `number` stands for.
    pub fn commit(&self, file: &mut Vec<u8>, number: u64) {
        let top = self.top_node(file);
        let root = append(file, top);
        let words = [0xED0C_DAED, 2, PAGE_BYTES as u32, 0].map(u32::to_ne_bytes);
        let longs = [root, 0, u64::MAX, (file.len() / PAGE_BYTES) as u64, number];
        let mut meta = [words.concat(), longs.map(u64::to_ne_bytes).concat()].concat();
        let sum = (meta.iter()).fold(14_695_981_039_346_656_037_u64, |sum, &byte| {
            (sum ^ u64::from(byte)).wrapping_mul(1_099_511_628_211)
        });
        meta.extend(sum.to_ne_bytes());
        file[number as usize % 2 * PAGE_BYTES + 16..][..meta.len()].copy_from_slice(&meta);
    }

    fn top_node(&self, file: &mut Vec<u8>) -> Vec<u8> {
        let elements = self.0.iter().map(|(key, item)| match item {
            Item::Value(value) => (key.clone(), 0, value.clone()),
            Item::Bucket(bucket) => match bucket.top_node(file) {
                top if top.len() < 128 && bucket.0.len() <= ELEMENTS_PER_NODE => {
                    (key.clone(), 1, [vec![0; 16], top].concat())
                }
                top => {
                    let header = [append(file, top), 0].map(u64::to_ne_bytes);
                    (key.clone(), 1, header.concat())
                }
            },
        });
        let (mut elements, mut is_leaf) = (elements.collect::<Vec<_>>(), true);
        while elements.len() > ELEMENTS_PER_NODE {
            let child = |some: &[Element]| {
                let page = append(file, node(some, is_leaf));
                (some[0].0.clone(), page, Vec::new())
            };
            elements = elements.chunks(ELEMENTS_PER_NODE).map(child).collect();
            is_leaf = false;
        }
        node(&elements, is_leaf)
    }
}

/// A key, a leaf's flags or a branch's child, and a value.
type Element = (Vec<u8>, u64, Vec<u8>);

fn node(elements: &[Element], is_leaf: bool) -> Vec<u8> {
    let (mut node, mut data) = (vec![0; 16], Vec::<u8>::new());
    node[8..10].copy_from_slice(&(1 + u16::from(is_leaf)).to_ne_bytes());
    node[10..12].copy_from_slice(&(elements.len() as u16).to_ne_bytes());
    let word = |number: usize| (number as u32).to_ne_bytes();
    for (index, (key, number, value)) in elements.iter().enumerate() {
        let start = (elements.len() - index) * 16 + data.len();
        node.extend(match is_leaf {
            true => [*number as usize, start, key.len(), value.len()]
                .map(word)
                .concat(),
            false => [&word(start)[..], &word(key.len()), &number.to_ne_bytes()].concat(),
        });
        data.extend(key.iter().chain(value));
    }
    [node, data].concat()
}

fn append(file: &mut Vec<u8>, mut node: Vec<u8>) -> u64 {
    let (page, pages) = (
        (file.len() / PAGE_BYTES) as u64,
        node.len().div_ceil(PAGE_BYTES),
    );
    node[..8].copy_from_slice(&page.to_ne_bytes());
    node[12..16].copy_from_slice(&(pages as u32 - 1).to_ne_bytes());
    node.resize(pages * PAGE_BYTES, 0);
    file.extend(node);
    page
}
