//! One node of a bucket's tree. Numbers are in the byte order of the machine that wrote them.

use crate::host::Fault;

pub const HEADER_BYTES: usize = 16;
const ELEMENT_BYTES: usize = 16;
const BRANCH: u16 = 1;
const LEAF: u16 = 2;
const IS_BUCKET: usize = 1;

pub struct Node {
    bytes: Vec<u8>,
    is_leaf: bool,
    count: usize,
}

pub enum Element<'a> {
    /// The page that holds this key and those up to the next element's.
    Child(u64),
    Bucket(&'a [u8]),
    Value(&'a [u8]),
}

impl Node {
    pub fn new(bytes: Vec<u8>) -> Result<Self, Fault> {
        let is_leaf = match u16::from_ne_bytes(field(&bytes, 8)?) {
            BRANCH => false,
            LEAF => true,
            _ => return Err(Fault::Malformed),
        };
        let count = u16::from_ne_bytes(field(&bytes, 10)?).into();
        Ok(Self {
            bytes,
            is_leaf,
            count,
        })
    }

    /// In the order of their keys.
    pub fn elements(&self) -> impl Iterator<Item = Result<(&[u8], Element<'_>), Fault>> {
        // In a sound node they do not overlap, so together they are no larger than it is.
        let mut room = self.bytes.len();
        (0..self.count).map(move |index| self.element(index, &mut room))
    }

    fn element(&self, index: usize, room: &mut usize) -> Result<(&[u8], Element<'_>), Fault> {
        // An element's positions count from its own start.
        let rest = self.bytes.get(HEADER_BYTES + index * ELEMENT_BYTES..);
        let rest = rest.ok_or(Fault::Malformed)?;
        let word = |at| field(rest, at).map(|word| u32::from_ne_bytes(word) as usize);
        let (start, key_bytes, value_bytes) = match self.is_leaf {
            true => (word(4)?, word(8)?, word(12)?),
            false => (word(0)?, word(4)?, 0),
        };
        let parts = (|| {
            let (key, after) = rest.get(start..)?.split_at_checked(key_bytes)?;
            let value = after.get(..value_bytes)?;
            *room = room.checked_sub(key.len() + value.len())?;
            Some((key, value))
        })();
        let (key, value) = parts.ok_or(Fault::Malformed)?;
        let element = match self.is_leaf {
            false => Element::Child(u64::from_ne_bytes(field(rest, 8)?)),
            true if word(0)? & IS_BUCKET != 0 => Element::Bucket(value),
            true => Element::Value(value),
        };
        Ok((key, element))
    }
}

pub fn field<const BYTES: usize>(bytes: &[u8], at: usize) -> Result<[u8; BYTES], Fault> {
    let field = bytes.get(at..).and_then(<[u8]>::first_chunk);
    field.copied().ok_or(Fault::Malformed)
}
