//! A sorted map, whose values are bytes or further buckets.

use super::commit::Commit;
use super::node::{Element, Node, field};
use crate::host::Fault;

/// A branch has at least two children, so a deeper tree is a loop.
const MAX_DEPTH: usize = 24;
/// The page of a bucket's top node, and a counter.
const BUCKET_HEADER_BYTES: usize = 16;

pub struct Bucket<'a> {
    commit: &'a Commit<'a>,
    top: Node,
}

impl<'a> Bucket<'a> {
    pub(super) fn root(commit: &'a Commit<'a>) -> Result<Self, Fault> {
        let top = commit.node(commit.root)?;
        Ok(Self { commit, top })
    }

    /// [`Fault::Missing`] if there is no such key, or it has a plain value.
    pub fn bucket(&self, name: &[u8]) -> Result<Self, Fault> {
        let commit = self.commit;
        let top = self.find(&self.top, name, 0, |element| match element {
            Element::Bucket(value) => match u64::from_ne_bytes(field(value, 0)?) {
                // A small bucket's only node follows its header.
                0 => Node::new(value.get(BUCKET_HEADER_BYTES..).unwrap_or_default().into()),
                page => commit.node(page),
            },
            _ => Err(Fault::Missing),
        })?;
        Ok(Self { commit, top })
    }

    /// [`Fault::Missing`] if there is no such key, or it is a bucket's.
    pub fn get(&self, key: &[u8]) -> Result<Vec<u8>, Fault> {
        self.find(&self.top, key, 0, |element| match element {
            Element::Value(value) => Ok(value.into()),
            _ => Err(Fault::Missing),
        })
    }

    /// Visits each key in order. That of a bucket has no value.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], Option<&[u8]>)) -> Result<(), Fault> {
        self.walk(&self.top, 0, &mut visit)
    }

    fn child(&self, page: u64, depth: usize) -> Result<Node, Fault> {
        match depth < MAX_DEPTH {
            true => self.commit.node(page),
            false => Err(Fault::Malformed),
        }
    }

    fn find<T>(
        &self,
        node: &Node,
        wanted: &[u8],
        depth: usize,
        take: impl FnOnce(Element<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut below = None;
        for element in node.elements() {
            match element? {
                (key, Element::Child(page)) if key <= wanted || below.is_none() => {
                    below = Some(page)
                }
                (key, _) if key > wanted => break,
                (key, element) if key == wanted => return take(element),
                _ => {}
            }
        }
        let child = self.child(below.ok_or(Fault::Missing)?, depth)?;
        self.find(&child, wanted, depth + 1, take)
    }

    fn walk(
        &self,
        node: &Node,
        depth: usize,
        visit: &mut impl FnMut(&[u8], Option<&[u8]>),
    ) -> Result<(), Fault> {
        for element in node.elements() {
            match element? {
                (_, Element::Child(page)) => {
                    self.walk(&self.child(page, depth)?, depth + 1, visit)?
                }
                (key, Element::Bucket(_)) => visit(key, None),
                (key, Element::Value(value)) => visit(key, Some(value)),
            }
        }
        Ok(())
    }
}
