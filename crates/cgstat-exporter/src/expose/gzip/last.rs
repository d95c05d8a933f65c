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

/// Lines that follow each other in one family.
pub struct Run {
    /// Its place in the body.
    pub bits: Range<usize>,
    pub checksum: Checksum,
    /// How far before its own start its copies reach.
    pub reach: u32,
    pub lines: u8,
    pub ends: [End; RUN_LINES],
}

impl Run {
    /// Only labels of several KiB make a run too long for its `ends`.
    fn is_measured(&self) -> bool {
        self.checksum.length.max(self.bits.len() as u64) <= u16::MAX.into()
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

impl<'a> Last<'a> {
    /// The run that stood at `cursor` and its samples, if they were of the same series.
    #[inline]
    pub fn find(
        &self,
        cursor: Cursor,
        samples: &[Sample],
        pieces: &Pieces<'_>,
    ) -> Option<(&'a Run, &'a [Sample])> {
        let column = self.pieces.snapshot.column(Family::ALL[cursor.family]);
        let rest = column.get(cursor.sample..)?;
        let old =
            Some(&rest[..rest.len().min(RUN_LINES)]).filter(|it| it.len() == samples.len())?;
        let mut pairs = old.iter().zip(samples);
        let is_same = if self.renumbering.is_identity() {
            pairs.all(|(old, new)| (old.subject, old.detail) == (new.subject, new.detail))
        } else {
            pairs.all(|(old, new)| {
                let moved = self.pieces.numbers(old).map(|it| self.renumbering.get(it));
                moved == pieces.numbers(new).map(Some)
            })
        };
        let run = &self.runs.runs[self.runs.firsts[cursor.family] + cursor.sample / RUN_LINES];
        (is_same && run.is_measured()).then_some((run, old))
    }

    /// Whether it had lines from `start` up to `end`, where this scrape has none.
    #[inline]
    pub fn had_lines(&self, start: Cursor, end: Cursor) -> bool {
        (start.family..end.family).any(|family| {
            let written = usize::from(family == start.family) * start.sample;
            self.pieces.snapshot.column(Family::ALL[family]).len() > written
        })
    }
}
