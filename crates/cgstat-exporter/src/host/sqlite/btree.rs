//! Searches the b-trees of tables and indexes. No number in a page is trusted.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use super::pages::{self, Files, Pages};
use super::record::{Value, take, value, varint};
use crate::host::Fault;

/// SQLite too takes a deeper tree to be corrupt.
const MAX_DEPTH: usize = 20;
const MAX_ROW_BYTES: u64 = 8 << 20;
/// What one search may read and copy, so that pages which point at each other cannot keep it going.
const MAX_SEARCH_BYTES: usize = 32 << 20;
/// What looking at a cell counts for beside its record, which may be empty.
const CELL_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tree {
    Index = 2,
    Table = 5,
}

/// Set in the type of a page that has no children.
const LEAF: u8 = 8;

struct Node {
    page: Vec<u8>,
    /// Where the offsets of the cells begin.
    pointers: usize,
    cells: usize,
    /// The child with the keys after the last cell's. `None` in a leaf.
    last_child: Option<u32>,
}

impl Node {
    /// The child with the keys up to this cell's, and the rest of the page from the cell's key on.
    fn cell(&self, index: usize) -> Result<(Option<u32>, &[u8]), Fault> {
        let pointer = self.page.get(self.pointers + 2 * index..);
        let pointer = pointer.and_then(<[u8]>::first_chunk);
        let cell = pointer.and_then(|&it| self.page.get(u16::from_be_bytes(it).into()..));
        let mut cell = cell.ok_or(Fault::Malformed)?;
        let child = self.last_child.map(|_| page_number(&mut cell));
        Ok((child.transpose()?, cell))
    }
}

pub struct Search<'a> {
    files: &'a Files,
    pages: &'a Pages,
    bytes_left: usize,
}

impl<'a> Search<'a> {
    pub fn new(files: &'a Files, pages: &'a Pages) -> Self {
        Self {
            files,
            pages,
            bytes_left: MAX_SEARCH_BYTES,
        }
    }

    /// The ID of the row that has `key`, from a unique index on one column of text.
    pub fn row_id(&mut self, index: u32, key: &[u8]) -> Result<Option<i64>, Fault> {
        self.descend(Tree::Index, index, |search, mut cell, _| {
            let length = varint(&mut cell)?;
            let entry = search.record(Tree::Index, length, cell)?;
            // Text sorts after every number and before every blob.
            let order = match value(&entry, 0)? {
                Value::Text(text) => text.cmp(key),
                Value::Blob(_) => Ordering::Greater,
                Value::Integer(_) | Value::Other => Ordering::Less,
            };
            match value(&entry, 1)? {
                Value::Integer(row_id) if order.is_eq() => Ok(ControlFlow::Break(row_id)),
                Value::Integer(_) => Ok(ControlFlow::Continue(order)),
                _ => Err(Fault::Malformed),
            }
        })
    }

    pub fn row(&mut self, table: u32, row_id: i64) -> Result<Option<Vec<u8>>, Fault> {
        self.descend(Tree::Table, table, |search, mut cell, is_leaf| {
            let length = is_leaf.then(|| varint(&mut cell)).transpose()?;
            let order = varint(&mut cell)?.cast_signed().cmp(&row_id);
            match length.filter(|_| order.is_eq()) {
                Some(length) => (search.record(Tree::Table, length, cell)).map(ControlFlow::Break),
                None => Ok(ControlFlow::Continue(order)),
            }
        })
    }

    /// Shows `pick` each row of a table, until it picks something.
    pub fn scan<T>(
        &mut self,
        table: u32,
        mut pick: impl FnMut(&[u8]) -> Result<Option<T>, Fault>,
    ) -> Result<Option<T>, Fault> {
        let mut pending = vec![(table, 1)];
        while let Some((number, depth)) = pending.pop() {
            if depth > MAX_DEPTH {
                return Err(Fault::Malformed);
            }
            let node = self.node(Tree::Table, number)?;
            pending.extend(node.last_child.map(|child| (child, depth + 1)));
            for index in 0..node.cells {
                self.spend(CELL_BYTES)?;
                let (child, mut cell) = node.cell(index)?;
                if let Some(child) = child {
                    pending.push((child, depth + 1));
                    continue;
                }
                let (length, _row_id) = (varint(&mut cell)?, varint(&mut cell)?);
                if let Some(picked) = pick(&self.record(Tree::Table, length, cell)?)? {
                    return Ok(Some(picked));
                }
            }
        }
        Ok(None)
    }

    /// `compare` takes a cell and whether it is a leaf's. It gives the answer, or else says how
    /// the cell's key compares with the wanted one.
    fn descend<T>(
        &mut self,
        tree: Tree,
        mut number: u32,
        compare: impl Fn(&mut Self, &[u8], bool) -> Result<ControlFlow<T, Ordering>, Fault>,
    ) -> Result<Option<T>, Fault> {
        for _ in 0..MAX_DEPTH {
            let node = self.node(tree, number)?;
            let (mut low, mut high, mut below) = (0, node.cells, node.last_child);
            while low < high {
                let middle = low.midpoint(high);
                let (child, cell) = node.cell(middle)?;
                match compare(self, cell, child.is_none())? {
                    ControlFlow::Break(found) => return Ok(Some(found)),
                    ControlFlow::Continue(Ordering::Less) => low = middle + 1,
                    ControlFlow::Continue(_) => (high, below) = (middle, child),
                }
            }
            match below {
                Some(child) => number = child,
                None => return Ok(None),
            }
        }
        Err(Fault::Malformed)
    }

    fn node(&mut self, tree: Tree, number: u32) -> Result<Node, Fault> {
        let page = self.page(number)?;
        let start = if number == 1 { pages::HEADER_BYTES } else { 0 };
        // Every page is longer than the two headers together.
        let header = &page[start..];
        if header[0] & !LEAF != tree as u8 {
            return Err(Fault::Malformed);
        }
        let last_child = (header[0] & LEAF == 0).then(|| page_number(&mut &header[8..]));
        if tree == Tree::Index || last_child.is_some() {
            self.pages.keep(number, &page);
        }
        Ok(Node {
            pointers: start + if last_child.is_some() { 12 } else { 8 },
            cells: u16::from_be_bytes([header[3], header[4]]).into(),
            last_child: last_child.transpose()?,
            page,
        })
    }

    /// A record of `length` bytes, which starts in `cell` and may go on in a chain of pages.
    fn record(&mut self, tree: Tree, length: u64, mut cell: &[u8]) -> Result<Vec<u8>, Fault> {
        if length > MAX_ROW_BYTES {
            return Err(Fault::TooLarge);
        }
        let (length, usable) = (length as usize, self.pages.usable);
        self.spend(length)?;
        // The file format fixes how much of a record stays in its cell.
        let least = (usable - 12) * 32 / 255 - 23;
        let most = match tree {
            Tree::Table => usable - 35,
            Tree::Index => (usable - 12) * 64 / 255 - 23,
        };
        if length <= most {
            return Ok(take(&mut cell, length as u64)?.into());
        }
        let to_fill_pages = least + (length - least) % (usable - 4);
        let local = Some(to_fill_pages).filter(|&it| it <= most);
        let mut record = take(&mut cell, local.unwrap_or(least) as u64)?.to_vec();
        let mut next = page_number(&mut cell)?;
        while record.len() < length {
            let mut page = &self.page(next)?[..];
            next = page_number(&mut page)?;
            record.extend_from_slice(&page[..page.len().min(length - record.len())]);
        }
        Ok(record)
    }

    fn page(&mut self, number: u32) -> Result<Vec<u8>, Fault> {
        self.spend(self.pages.usable)?;
        self.pages.read(self.files, number)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(Fault::TooLarge)?;
        Ok(())
    }
}

fn page_number(bytes: &mut &[u8]) -> Result<u32, Fault> {
    let (number, rest) = bytes.split_first_chunk().ok_or(Fault::Malformed)?;
    *bytes = rest;
    Ok(u32::from_be_bytes(*number))
}
