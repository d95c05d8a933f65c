//! How to write a piece of text again without searching it again.
//!
//! A plan names the other pieces that it copies from, rather than distances. It therefore holds in
//! each family in which those pieces come shortly before it, and that is nearly every family, in
//! this scrape and the next. Plans have a budget. Past it, a piece that has none is searched each
//! time that it is written.

use std::ops::Range;

use super::bits::{self, SYMBOLS, WINDOW};
use super::renumbering::Renumbering;
use super::step::{Match, PackedStep, Step};
use crate::expose::pieces::Pieces;

/// A shorter copy costs about as much as hex digits do.
const MIN_MATCH: usize = 6;
/// A short match with a distant line is mostly chance, such as one more hex digit before `.scope`.
/// It saves next to nothing, and any change between the two lines would spoil it.
const NEAR_BYTES: u64 = 1024;
const MIN_FAR_MATCH: usize = 32;
const INDEX_BITS: u32 = 12;
/// Enough for 16 KiB of any text, which is the longest path.
const LONG_PLAN_STEPS: usize = 4096;
/// Enough for the subject and the detail of each of two lines.
const UNINDEXED_PIECES: usize = 4;

#[derive(Clone, Copy, Default)]
struct Record {
    /// The position in the text at which the piece was last written, or 0.
    start: u64,
    first_plan: Option<u32>,
}

struct Plan {
    steps: Range<u32>,
    next: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    piece: u32,
    offset: u32,
}

#[derive(Default)]
pub struct Plans {
    /// By the number of the piece.
    records: Vec<Record>,
    plans: Vec<Plan>,
    steps: Vec<PackedStep>,
    /// By a hash of its first bytes, where some text was last seen. Only a hint.
    index: Vec<Place>,
    /// The latest pieces to follow a plan, which leaves them out of the index. The last is newest.
    unindexed: [Option<u32>; UNINDEXED_PIECES],
    /// In bytes, for `plans` and `steps` together.
    budget: usize,
    /// The pieces that have gone since every plan was made afresh.
    lost_pieces: usize,
}

impl Plans {
    /// The index, and the steps of one long piece.
    const BASE_BYTES: usize = 128 * 1024;

    /// Forgets every plan, and gives back the memory of a spike that has passed.
    pub fn reset(&mut self, pieces: usize, budget: usize) {
        fn refill<T: Clone + Default>(items: &mut Vec<T>, count: usize) {
            items.clear();
            items.shrink_to(count * 2);
            items.resize(count, T::default());
        }
        refill(&mut self.records, pieces);
        refill(&mut self.index, 1 << INDEX_BITS);
        self.plans.shrink_to(self.plans.len() * 2);
        self.plans.clear();
        self.steps.shrink_to(self.steps.len() * 2);
        self.steps.clear();
        (self.unindexed, self.lost_pieces, self.budget) = (Default::default(), 0, budget);
    }

    /// Keeps the plans of the last snapshot that hold in the next, which has this many `pieces`.
    pub fn carry_over(&mut self, renumbering: &Renumbering, pieces: usize, budget: usize) {
        // A new piece is compared with only a few others, so after many of them the body has grown.
        self.lost_pieces += renumbering.lost();
        if self.lost_pieces > pieces / 4 || self.bytes() >= budget {
            return self.reset(pieces, budget);
        }
        (self.unindexed, self.budget) = (Default::default(), budget);
        if renumbering.is_identity() {
            return;
        }
        let records = std::mem::replace(&mut self.records, vec![Record::default(); pieces]);
        let (plan_count, step_count) = (self.plans.len(), self.steps.len());
        let plans = std::mem::replace(&mut self.plans, Vec::with_capacity(plan_count));
        let steps = std::mem::replace(&mut self.steps, Vec::with_capacity(step_count));
        for (old, record) in records.iter().enumerate() {
            // Two pieces may have had the same text, and the plans of one are enough.
            let is_free = |&new: &usize| self.records[new].first_plan.is_none();
            let Some(piece) = renumbering.get(old).filter(is_free) else {
                continue;
            };
            let (mut last, mut next) = (None, record.first_plan);
            while let Some(plan) = next.map(|plan| &plans[plan as usize]) {
                let (first_step, old_steps) = (self.steps.len(), &steps[range(&plan.steps)]);
                let renumber = |step: &PackedStep| step.with_source(|it| renumbering.get(it));
                self.steps.extend(old_steps.iter().map_while(renumber));
                if self.steps.len() - first_step == old_steps.len() {
                    last = Some(self.keep(piece, last, first_step..self.steps.len()));
                } else {
                    self.steps.truncate(first_step);
                }
                next = plan.next;
            }
        }
    }

    /// Takes the whole budget at once, since growing by doubling would overshoot it. Pages that
    /// are never written cost nothing. Returns the most memory that it will take.
    pub fn reserve(&mut self) -> usize {
        let spare = self.budget.saturating_sub(self.bytes());
        self.steps
            .reserve_exact(spare / size_of::<PackedStep>() + LONG_PLAN_STEPS);
        self.budget + Self::BASE_BYTES + size_of_val(&self.records[..])
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.plans[..]) + size_of_val(&self.steps[..])
    }

    /// Notes that a piece is written at `start`. Returns how far back it was written last.
    #[inline]
    pub fn place(&mut self, piece: usize, start: u64) -> u64 {
        // The first lines of a run may be placed twice, and the result is then not used.
        start.wrapping_sub(std::mem::replace(&mut self.records[piece].start, start))
    }

    /// For a copy in the piece at `start`.
    #[inline]
    pub fn distance(&self, start: u64, copy: Match) -> u64 {
        (start - self.records[copy.source as usize].start).wrapping_add_signed(copy.shift.into())
    }

    #[inline]
    pub fn steps(&self, steps: Range<usize>) -> impl Iterator<Item = Step> {
        self.steps[steps].iter().map(|step| step.unpack())
    }

    /// The steps of the oldest plan for the latest piece whose copies are all within reach, or
    /// else of a new one.
    #[inline]
    pub fn find(&mut self, piece: usize, pieces: &Pieces<'_>) -> Range<usize> {
        let Record { start, first_plan } = self.records[piece];
        let (mut last, mut next) = (None, first_plan);
        while let Some(plan) = next {
            let is_in_reach = |step| match step {
                Step::Literals(_) => true,
                Step::Copy(copy) => is_in_window(self.distance(start, copy)),
            };
            let steps = range(&self.plans[plan as usize].steps);
            if self.steps(steps.clone()).all(is_in_reach) {
                let [_, a, b, c] = self.unindexed;
                self.unindexed = [a, b, c, Some(piece as u32)];
                return steps;
            }
            (last, next) = (Some(plan), self.plans[plan as usize].next);
        }
        self.add_plan(piece, last, pieces)
    }

    /// Offers the next search a piece that was written without a look at its plans.
    pub fn suggest(&mut self, piece: usize) {
        self.unindexed[UNINDEXED_PIECES - 1] = Some(piece as u32);
    }

    /// `last` is the piece's newest plan so far.
    #[inline(never)]
    fn add_plan(&mut self, piece: usize, last: Option<u32>, pieces: &Pieces<'_>) -> Range<usize> {
        // What follows the steps of the newest plan was used only once.
        let used = self.plans.last().map_or(0, |plan| plan.steps.end);
        self.steps.truncate(used as usize);
        let steps = self.search(piece, pieces);
        if self.bytes() < self.budget {
            self.keep(piece, last, steps.clone());
        }
        steps
    }

    /// Makes `steps` the piece's next plan after `last`.
    fn keep(&mut self, piece: usize, last: Option<u32>, steps: Range<usize>) -> u32 {
        let plan = self.plans.len() as u32;
        self.plans.push(Plan {
            steps: steps.start as u32..steps.end as u32,
            next: None,
        });
        match last {
            Some(last) => self.plans[last as usize].next = Some(plan),
            None => self.records[piece].first_plan = Some(plan),
        }
        plan
    }

    fn search(&mut self, piece: usize, pieces: &Pieces<'_>) -> Range<usize> {
        for earlier in std::mem::take(&mut self.unindexed).into_iter().flatten() {
            let text = pieces.text(earlier as usize);
            self.add_to_index(earlier as usize, text, 0..text.len());
        }

        let (first_step, text) = (self.steps.len(), pieces.text(piece));
        let (mut done, mut offset) = (0, 0);
        while offset < text.len() {
            let found = self.match_at(piece, text, offset, pieces);
            let end = offset + found.map_or(1, |copy| copy.length as usize);
            self.add_to_index(piece, text, offset..end);
            if let Some(copy) = found {
                self.add_literals(&text[done..offset]);
                self.steps.push(Step::Copy(copy).pack());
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
        pieces: &Pieces<'_>,
    ) -> Option<Match> {
        let place = self.index[hash(text[offset..].first_chunk()?)];
        // The index may be older than the numbers of the pieces.
        let from = self.records.get(place.piece as usize)?.start + u64::from(place.offset);
        let distance = (self.records[piece].start + offset as u64).wrapping_sub(from);
        if !is_in_window(distance) {
            return None;
        }
        let shift = i16::try_from(offset as isize - place.offset as isize).ok()?;
        let earlier = (pieces.text(place.piece as usize)).get(place.offset as usize..)?;
        let length = long_common_prefix(earlier, &text[offset..]);
        let least = if distance <= NEAR_BYTES {
            MIN_MATCH
        } else {
            MIN_FAR_MATCH
        };
        (length >= least).then(|| Match {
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
pub fn is_in_window(distance: u64) -> bool {
    (1..=WINDOW as u64).contains(&distance)
}

#[inline]
fn range(steps: &Range<u32>) -> Range<usize> {
    steps.start as usize..steps.end as usize
}

#[inline]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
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
