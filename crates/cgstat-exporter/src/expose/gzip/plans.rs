//! How to write a piece of text again without searching it again.
//!
//! A plan names the other pieces that it copies from, rather than distances. It therefore holds in
//! each family in which those pieces come shortly before it, and that is nearly every family.
//! Plans have a budget. Past it, a piece that has none is searched each time that it is written.

use std::ops::Range;

use super::bits::{self, SYMBOLS, WINDOW};
use super::history::History;
use super::step::{Match, PackedStep, Step};

/// A shorter copy costs about as much as hex digits do.
const MIN_MATCH: usize = 6;
const INDEX_BITS: u32 = 12;
/// Enough for 16 KiB of any text, which is the longest path.
const LONG_PLAN_STEPS: usize = 4096;
/// The pieces for which the table has no room take turns in this many slots at its start.
const SHARED_SLOTS: usize = 256;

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
    steps: Vec<PackedStep>,
    /// By a hash of its first bytes, where some text was last seen. Only a hint.
    index: Vec<Place>,
    /// The latest piece to follow a plan, which leaves it out of the index.
    unindexed: Option<usize>,
    /// In bytes, for `pieces`, `plans` and `steps` together.
    budget: usize,
    next_shared_slot: usize,
}

impl Plans {
    /// What it takes beside its budget, with the steps of one long piece.
    pub const BASE_BYTES: usize = 128 * 1024;

    /// Also gives back the memory of a spike that has passed.
    pub fn reset(&mut self, pieces: usize, budget: usize) {
        fn refill<T: Clone + Default>(items: &mut Vec<T>, count: usize) {
            items.clear();
            items.shrink_to(count * 2);
            items.resize(count, T::default());
        }
        let slots = pieces.min(budget / 4 / size_of::<Piece>());
        refill(&mut self.pieces, SHARED_SLOTS + slots);
        refill(&mut self.index, 1 << INDEX_BITS);
        self.plans.shrink_to(self.plans.len() * 2);
        self.plans.clear();
        self.steps.shrink_to(self.steps.len() * 2);
        self.steps.clear();
        self.unindexed = None;
        self.budget = budget;
    }

    /// Takes the whole budget at once, since growing by doubling would overshoot it. Pages that
    /// are never written cost nothing.
    pub fn reserve(&mut self) {
        let spare = self.budget.saturating_sub(self.bytes());
        self.steps
            .reserve_exact(spare / size_of::<PackedStep>() + LONG_PLAN_STEPS);
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.pieces[..]) + size_of_val(&self.plans[..]) + size_of_val(&self.steps[..])
    }

    /// Notes that a piece is written at `start`. Returns the slot by which it is known here, and
    /// how far back it was written last.
    #[inline]
    pub fn place(&mut self, piece: usize, start: usize, length: usize) -> (usize, usize) {
        let slot = SHARED_SLOTS + piece;
        let Some(piece) = self.pieces.get_mut(slot) else {
            return (self.place_in_shared_slot(start, length), usize::MAX);
        };
        piece.length = length as u32;
        (slot, start - std::mem::replace(&mut piece.start, start))
    }

    #[cold]
    fn place_in_shared_slot(&mut self, start: usize, length: usize) -> usize {
        let slot = self.next_shared_slot;
        self.next_shared_slot = (slot + 1) % SHARED_SLOTS;
        self.pieces[slot] = Piece {
            start,
            length: length as u32,
            first_plan: None,
        };
        slot
    }

    /// For a copy in the piece at `start`.
    #[inline]
    pub fn distance(&self, start: usize, copy: Match) -> usize {
        (start - self.pieces[copy.source as usize].start).wrapping_add_signed(copy.shift as isize)
    }

    #[inline]
    pub fn steps(&self, steps: Range<usize>) -> impl Iterator<Item = Step> {
        self.steps[steps].iter().map(|step| step.unpack())
    }

    /// The steps of the oldest plan for the latest piece whose copies are all within reach, or
    /// else of a new one.
    #[inline]
    pub fn find(&mut self, piece: usize, history: &History) -> Range<usize> {
        let Piece {
            start, first_plan, ..
        } = self.pieces[piece];
        let (mut last, mut next) = (None, first_plan);
        while let Some(plan) = next.map(|plan| plan as usize) {
            let is_in_reach = |step| match step {
                Step::Literals(_) => true,
                Step::Copy(copy) => self.distance(start, copy) <= WINDOW,
            };
            let steps = self.plans[plan].steps.clone();
            if self.steps(steps.clone()).all(is_in_reach) {
                self.unindexed = Some(piece);
                return steps;
            }
            (last, next) = (Some(plan), self.plans[plan].next);
        }
        self.add_plan(piece, last, history)
    }

    /// `last` is the piece's newest plan so far.
    #[inline(never)]
    fn add_plan(&mut self, piece: usize, last: Option<usize>, history: &History) -> Range<usize> {
        // What follows the steps of the newest plan was used only once.
        self.steps
            .truncate(self.plans.last().map_or(0, |plan| plan.steps.end));
        let (steps, lowest_slot) = self.search(piece, history);
        if lowest_slot >= SHARED_SLOTS && self.bytes() < self.budget {
            let plan = Some(self.plans.len() as u32);
            self.plans.push(Plan {
                steps: steps.clone(),
                next: None,
            });
            match last {
                Some(last) => self.plans[last].next = plan,
                None => self.pieces[piece].first_plan = plan,
            }
        }
        steps
    }

    /// Also returns the lowest slot among the piece's and its sources'.
    fn search(&mut self, piece: usize, history: &History) -> (Range<usize>, usize) {
        if let Some(earlier) = self.unindexed.take() {
            let Piece { start, length, .. } = self.pieces[earlier];
            if let Some(text) = history.get(start..start + length as usize) {
                self.add_to_index(earlier, text, 0..text.len());
            }
        }

        let first_step = self.steps.len();
        let text = history.since(self.pieces[piece].start);
        let (mut done, mut offset, mut lowest_slot) = (0, 0, piece);
        while offset < text.len() {
            let found = self.match_at(piece, text, offset, history);
            let end = offset + found.map_or(1, |copy| copy.length as usize);
            self.add_to_index(piece, text, offset..end);
            if let Some(copy) = found {
                self.add_literals(&text[done..offset]);
                self.steps.push(Step::Copy(copy).pack());
                lowest_slot = lowest_slot.min(copy.source as usize);
                done = end;
            }
            offset = end;
        }
        self.add_literals(&text[done..]);
        (first_step..self.steps.len(), lowest_slot)
    }

    fn match_at(
        &self,
        piece: usize,
        text: &[u8],
        offset: usize,
        history: &History,
    ) -> Option<Match> {
        let place = self.index[hash(text[offset..].first_chunk()?)];
        let source = self.pieces[place.piece as usize];
        let from = source.start + place.offset as usize;
        let distance = (self.pieces[piece].start + offset).checked_sub(from)?;
        if !(1..=WINDOW).contains(&distance) {
            return None;
        }
        let shift = i16::try_from(offset as isize - place.offset as isize).ok()?;
        let earlier = history.get(from..source.start + source.length as usize)?;
        let length = long_common_prefix(earlier, &text[offset..]);
        (length >= MIN_MATCH).then(|| Match {
            source: place.piece,
            length: length.try_into().unwrap_or(u16::MAX),
            shift,
        })
    }

    fn add_to_index(&mut self, piece: usize, text: &[u8], offsets: Range<usize>) {
        // With its length known, no hash needs a bounds check.
        let index = &mut self.index[..1 << INDEX_BITS];
        let starts = text[offsets.start..].array_windows();
        for (offset, start) in offsets.zip(starts) {
            index[hash(start)] = Place {
                piece: piece as u32,
                offset: offset as u32,
            };
        }
    }

    fn add_literals(&mut self, text: &[u8]) {
        bits::literals(&SYMBOLS, text, |bits| {
            self.steps.push(Step::Literals(bits).pack())
        });
    }
}

#[inline]
pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Faster than [`common_prefix`] where more than a few bytes are likely to agree.
fn long_common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let same = 8 * words.take_while(|(a, b)| a == b).count();
    same + common_prefix(&a[same..], &b[same..])
}

fn hash(start: &[u8; MIN_MATCH]) -> usize {
    let mut word = [0; 8];
    word[..MIN_MATCH].copy_from_slice(start);
    let mixed = u64::from_le_bytes(word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> (u64::BITS - INDEX_BITS)) as usize
}
