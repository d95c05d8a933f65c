//! What is remembered of the last body, run by run.

use std::ops::Range;

use super::checksum::Checksum;
use super::patch::End;
use super::renumbering::Renumbering;
use crate::expose::pieces::Pieces;
use crate::expose::text::Cursor;
use crate::metrics::{Family, Sample};

/// Shorter runs cost more to keep track of, and longer ones are more often spoilt by one value.
pub const RUN_LINES: usize = 16;
/// Only the last run of a family may be shorter, so that churn does not grind the runs down.
const MIN_RUN_LINES: usize = RUN_LINES / 2;

/// Lines that follow each other in one family.
pub struct Run {
    /// Its place in the body.
    pub bits: Range<usize>,
    pub checksum: Checksum,
    /// How far before its own start its copies reach.
    pub reach: u32,
    /// The lines after so many copy only from within the run.
    pub tied_lines: u8,
    /// An index into the family's column.
    pub first_sample: u32,
    pub lines: u8,
    pub ends: [End; RUN_LINES],
}

impl Run {
    /// Only labels of several KiB make a run too long for its `ends`.
    fn is_measured(&self) -> bool {
        self.checksum.length.max(self.bits.len() as u64) <= u16::MAX.into()
    }

    /// Takes other bits for its first lines.
    pub fn begin_with(&mut self, head: &Self) {
        let lines = usize::from(head.lines);
        let growth = (head.ends[lines - 1].bit).wrapping_sub(self.ends[lines - 1].bit);
        self.ends[..lines].copy_from_slice(&head.ends[..lines]);
        for end in &mut self.ends[lines..] {
            end.bit = end.bit.wrapping_add(growth);
        }
        (self.reach, self.tied_lines) = (head.reach, head.tied_lines);
    }

    /// Whether each of its lines is as long as the other's.
    pub fn has_the_layout_of(&self, other: &Self) -> bool {
        let lengths = |run: &Self| (run.checksum.length, run.ends.map(|end| end.byte));
        lengths(self) == lengths(other)
    }
}

/// The runs of one body.
#[derive(Default)]
pub struct Runs {
    runs: Vec<Run>,
    /// By family, the index of its first run. It stops at the latest family.
    firsts: Vec<usize>,
    spliced_lines: usize,
}

impl Runs {
    /// Makes room for about as many as `model` has.
    pub fn clear(&mut self, model: Option<&Self>) {
        let count = model.unwrap_or(self).runs.len();
        self.runs.clear();
        self.runs.shrink_to(count * 2);
        self.runs.reserve_exact(count);
        self.firsts.clear();
        self.spliced_lines = 0;
    }

    #[inline]
    pub fn push(&mut self, family: Family, run: Run, is_spliced: bool) {
        self.firsts.resize(family as usize + 1, self.runs.len());
        self.spliced_lines += usize::from(run.lines) * usize::from(is_spliced);
        self.runs.push(run);
    }

    fn of_family(&self, family: usize) -> Range<usize> {
        let first = |family: usize| self.firsts.get(family).copied().unwrap_or(self.runs.len());
        first(family)..first(family + 1)
    }

    #[cfg(test)]
    pub fn spliced_lines(&self) -> usize {
        self.spliced_lines
    }
}

/// The last scrape, which was compressed in one chunk.
pub struct Last<'a> {
    pub pieces: Pieces<'a>,
    pub body: &'a [u8],
    pub runs: &'a Runs,
    /// From its pieces to those of this scrape.
    pub renumbering: &'a Renumbering,
}

/// A run of the last scrape that had the same series as some lines of this one.
#[derive(Clone, Copy)]
pub struct Twin<'a> {
    /// Its place among the runs of that scrape.
    pub index: usize,
    pub run: &'a Run,
    pub samples: &'a [Sample],
}

impl<'a> Last<'a> {
    /// Says how many of a family's `remaining` samples make the next run, and finds its twin.
    /// `next` is the first old run that may still be one.
    ///
    /// A cgroup that comes or goes moves all later lines. So a run without a twin is made to end
    /// where an old one begins, and the runs after it have twins again.
    #[inline]
    pub fn align(
        &self,
        cursor: Cursor,
        remaining: &[Sample],
        pieces: &Pieces<'_>,
        next: &mut usize,
    ) -> (usize, Option<Twin<'a>>) {
        let column = self.pieces.snapshot.column(Family::ALL[cursor.family]);
        let moved = |old: &Sample| {
            let [subject, detail] = self.pieces.numbers(old);
            Some([
                self.renumbering.get(subject)?,
                self.renumbering.get(detail)?,
            ])
        };
        let has_same_series = |old: &[Sample]| {
            let mut pairs = old.iter().zip(remaining);
            match self.renumbering.is_identity() {
                true => pairs.all(|(a, b)| (a.subject, a.detail) == (b.subject, b.detail)),
                false => pairs.all(|(old, new)| moved(old) == Some(pieces.numbers(new))),
            }
        };
        let of_family = self.runs.of_family(cursor.family);
        let mut gap = remaining.len();
        for index in of_family.start.max(*next)..of_family.end {
            *next = index + 1;
            let run = &self.runs.runs[index];
            let samples = &column[run.first_sample as usize..][..run.lines.into()];
            let fits = match samples.len() {
                lines @ ..MIN_RUN_LINES => lines == remaining.len(),
                lines => lines <= remaining.len(),
            };
            // The first run has the family's header too.
            let is_alike = (run.first_sample == 0) == (cursor.sample == 0);
            if fits && is_alike && run.is_measured() && has_same_series(samples) {
                return (
                    samples.len(),
                    Some(Twin {
                        index,
                        run,
                        samples,
                    }),
                );
            }
            // Subjects come in the order of their numbers. Were it not so, twins would be missed.
            let Some(first) = moved(&samples[0]) else {
                continue;
            };
            let mut ahead = (remaining.iter().take(2 * RUN_LINES)).map(|it| pieces.numbers(it));
            let is_further = ahead
                .clone()
                .next_back()
                .is_some_and(|last| first[0] > last[0]);
            let found = ahead.position(|numbers| numbers == first);
            if found.map_or(is_further, |lines| lines >= MIN_RUN_LINES) {
                (*next, gap) = (index, found.unwrap_or(gap));
                break;
            }
        }
        // Two runs of middling length are better than a full one and a scrap.
        match gap {
            ..=RUN_LINES => (gap, None),
            _ => (gap.div_ceil(2).min(RUN_LINES), None),
        }
    }
}
