//! How to write a piece of text again without searching it again.
//!
//! A plan names the other pieces that it copies from, rather than distances. It therefore holds in
//! each family in which those pieces come shortly before it, and that is nearly every family.

use std::ops::Range;

use super::bits::{self, Bits, WINDOW};
use super::history::History;

/// A shorter copy costs about as much as hex digits do.
const MIN_MATCH: usize = 6;
const INDEX_BITS: u32 = 12;

#[derive(Clone, Copy)]
pub enum Step {
    Literals(Bits),
    Copy(Match),
}

#[derive(Clone, Copy)]
pub struct Match {
    source: u32,
    pub length: u32,
    /// The text's offset in its own piece, less its offset in the source.
    shift: i32,
}

#[derive(Clone, Copy, Default)]
struct Piece {
    /// The position at which it was last written, or 0.
    start: usize,
    length: u32,
    first_plan: Option<u32>,
}

struct Plan {
    steps: Range<usize>,
    next: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    piece: u32,
    offset: u32,
}

#[derive(Default)]
pub struct Plans {
    pieces: Vec<Piece>,
    plans: Vec<Plan>,
    steps: Vec<Step>,
    /// By a hash of its first bytes, where some text was last seen. Only a hint.
    index: Vec<Place>,
    /// The latest piece to follow a plan, which leaves it out of the index.
    unindexed: Option<usize>,
}

impl Plans {
    /// Also gives back the memory of a spike that has passed.
    pub fn reset(&mut self, pieces: usize) {
        fn refill<T: Clone + Default>(items: &mut Vec<T>, count: usize) {
            items.clear();
            items.shrink_to(count * 2);
            items.resize(count, T::default());
        }
        refill(&mut self.pieces, pieces);
        refill(&mut self.index, 1 << INDEX_BITS);
        self.plans.shrink_to(self.plans.len() * 2);
        self.plans.clear();
        self.steps.shrink_to(self.steps.len() * 2);
        self.steps.clear();
        self.unindexed = None;
    }

    /// Notes that a piece is written at `start`, and returns how far back it was written last.
    #[inline]
    pub fn place(&mut self, piece: usize, start: usize, length: usize) -> usize {
        let piece = &mut self.pieces[piece];
        piece.length = length as u32;
        start - std::mem::replace(&mut piece.start, start)
    }

    /// For a copy in the piece at `start`.
    #[inline]
    pub fn distance(&self, start: usize, copy: Match) -> usize {
        (start - self.pieces[copy.source as usize].start).wrapping_add_signed(copy.shift as isize)
    }

    #[inline]
    pub fn steps(&self, plan: usize) -> &[Step] {
        &self.steps[self.plans[plan].steps.clone()]
    }

    /// The oldest plan for the latest piece whose copies are all within reach, or else a new one.
    #[inline]
    pub fn find(&mut self, piece: usize, history: &History) -> usize {
        let Piece {
            start, first_plan, ..
        } = self.pieces[piece];
        let (mut last, mut next) = (None, first_plan);
        while let Some(plan) = next.map(|plan| plan as usize) {
            let is_in_reach = |step: &Step| match *step {
                Step::Literals(_) => true,
                Step::Copy(copy) => self.distance(start, copy) <= WINDOW,
            };
            if self.steps(plan).iter().all(is_in_reach) {
                self.unindexed = Some(piece);
                return plan;
            }
            (last, next) = (Some(plan), self.plans[plan].next);
        }

        let plan = self.plans.len();
        let steps = self.search(piece, history);
        self.plans.push(Plan { steps, next: None });
        match last {
            Some(last) => self.plans[last].next = Some(plan as u32),
            None => self.pieces[piece].first_plan = Some(plan as u32),
        }
        plan
    }

    #[inline(never)]
    fn search(&mut self, piece: usize, history: &History) -> Range<usize> {
        if let Some(earlier) = self.unindexed.take() {
            let Piece { start, length, .. } = self.pieces[earlier];
            if let Some(text) = history.get(start..start + length as usize) {
                self.add_to_index(earlier, text, 0..text.len());
            }
        }

        let first_step = self.steps.len();
        let text = history.since(self.pieces[piece].start);
        let (mut done, mut offset) = (0, 0);
        while offset < text.len() {
            let found = self.match_at(piece, text, offset, history);
            let end = offset + found.map_or(1, |copy| copy.length as usize);
            self.add_to_index(piece, text, offset..end);
            if let Some(copy) = found {
                self.add_literals(&text[done..offset]);
                self.steps.push(Step::Copy(copy));
                done = end;
            }
            offset = end;
        }
        self.add_literals(&text[done..]);
        first_step..self.steps.len()
    }

    fn match_at(
        &self,
        piece: usize,
        text: &[u8],
        offset: usize,
        history: &History,
    ) -> Option<Match> {
        let place = self.index[hash(&text[offset..])?];
        let source = self.pieces[place.piece as usize];
        let from = source.start + place.offset as usize;
        let distance = (self.pieces[piece].start + offset).checked_sub(from)?;
        if !(1..=WINDOW).contains(&distance) {
            return None;
        }
        let earlier = history.get(from..source.start + source.length as usize)?;
        let length = super::common_prefix(earlier, &text[offset..]);
        (length >= MIN_MATCH).then_some(Match {
            source: place.piece,
            length: length as u32,
            shift: offset as i32 - place.offset as i32,
        })
    }

    fn add_to_index(&mut self, piece: usize, text: &[u8], offsets: Range<usize>) {
        for offset in offsets {
            if let Some(hash) = hash(&text[offset..]) {
                self.index[hash] = Place {
                    piece: piece as u32,
                    offset: offset as u32,
                };
            }
        }
    }

    fn add_literals(&mut self, text: &[u8]) {
        bits::literals(text, |bits| self.steps.push(Step::Literals(bits)));
    }
}

/// Of the first [`MIN_MATCH`] bytes, if there are that many.
fn hash(text: &[u8]) -> Option<usize> {
    let mut word = [0; 8];
    word[..MIN_MATCH].copy_from_slice(text.first_chunk::<MIN_MATCH>()?);
    let mixed = u64::from_le_bytes(word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    Some((mixed >> (u64::BITS - INDEX_BITS)) as usize)
}
