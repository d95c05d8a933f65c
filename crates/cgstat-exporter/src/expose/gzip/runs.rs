//! Takes the lines that have not changed from the last scrape's body, still compressed.
//!
//! A family is written in runs of 16 lines. A run's bits and its checksum hold again if it has the
//! same samples, and if its copies find the same text at the same distance. Copies are taken from
//! names and labels and never from values, so a value may change as long as it keeps its width.
//!
//! For example, let one value go from 999 to 1000. Its run is compressed again. The runs after it
//! are too, as far as they copy from text before that value, which is now a byte further away. They
//! come out as long as they were, so the runs that copy from them are spliced in as they stand.

use std::ops::Range;

use super::checksum::Checksum;
use super::copies::Compressor;
use super::renumbering::Renumbering;
use crate::expose::pieces::Pieces;
use crate::expose::text::{self, Cursor, Sink};
use crate::metrics::{Family, Sample};

/// Shorter runs cost more to keep track of, and longer ones are more often spoilt by one value.
const RUN_LINES: usize = 16;

#[derive(Clone)]
struct Run {
    /// Its place in the body.
    bits: Range<usize>,
    checksum: Checksum,
    /// How far before its own start its copies reach.
    reach: u32,
    /// For each line, the bytes after its last piece. 0 for the lines that a short run lacks.
    widths: [u8; RUN_LINES],
}

/// The runs of one body.
#[derive(Default)]
pub struct Runs {
    runs: Vec<Run>,
    /// By family, the index of its first run.
    firsts: Vec<usize>,
    #[cfg(test)]
    pub spliced_lines: usize,
}

impl Runs {
    /// Also gives back the memory of a spike that has passed.
    pub fn clear(&mut self) {
        self.runs.shrink_to(self.runs.len() * 2);
        self.runs.clear();
        self.firsts.resize(Family::ALL.len(), 0);
        #[cfg(test)]
        (self.spliced_lines = 0);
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

impl Last<'_> {
    /// The run that stood at `cursor`, if it had the same series, and whether also the same values.
    #[inline]
    fn find(
        &self,
        cursor: Cursor,
        samples: &[Sample],
        pieces: &Pieces<'_>,
    ) -> Option<(&Run, bool)> {
        let family = Family::ALL[cursor.family];
        let old = self.pieces.snapshot.column(family).get(cursor.sample..)?;
        if old.len().min(RUN_LINES) != samples.len() {
            return None;
        }
        let mut is_same = !text::has_timestamp(family);
        for (old, new) in old.iter().zip(samples) {
            let (was, is) = (self.pieces.numbers(old), pieces.numbers(new));
            if was.map(|number| self.renumbering.get(number)) != is.map(Some) {
                return None;
            }
            is_same &= old.value == new.value;
        }
        let index = self.runs.firsts[cursor.family] + cursor.sample / RUN_LINES;
        Some((&self.runs.runs[index], is_same))
    }

    /// Whether it had lines from `start` up to `end`, where this scrape has none.
    fn had_lines(&self, start: Cursor, end: Cursor) -> bool {
        (start.family..end.family).any(|family| {
            let written = if family == start.family {
                start.sample
            } else {
                0
            };
            self.pieces.snapshot.column(Family::ALL[family]).len() > written
        })
    }
}

/// Writes lines until the output has `limit` bytes, and gives the checksum of their text. With
/// `last` or `runs`, the cursor has to be at the start.
pub fn write(
    compressor: &mut Compressor<'_>,
    cursor: &mut Cursor,
    limit: usize,
    last: Option<&Last<'_>>,
    mut runs: Option<&mut Runs>,
) -> Checksum {
    let (pieces, mut checksum) = (compressor.pieces, Checksum::default());
    // From this position on, every piece is as far back as it was in the last scrape.
    let mut steady_since = 0;
    loop {
        let (before, start) = (*cursor, compressor.placer.position);
        let Some((family, samples)) = cursor.seek(pieces) else {
            break;
        };
        if last.is_some_and(|last| last.had_lines(before, *cursor)) {
            steady_since = start;
        }
        let samples = &samples[..samples.len().min(RUN_LINES)];
        let lines = Lines {
            family,
            has_header: cursor.sample == 0,
            samples,
        };
        let old = last.and_then(|last| Some((last, last.find(*cursor, samples, pieces)?)));
        let run = match old {
            Some((last, (old, true))) if u64::from(old.reach) <= start - steady_since => {
                #[cfg(test)]
                (runs.iter_mut()).for_each(|runs| runs.spliced_lines += samples.len());
                lines.splice(compressor, last.body, old)
            }
            _ => lines.compress(compressor, limit),
        };
        if old.is_none_or(|(_, (old, _))| old.widths != run.widths) {
            steady_since = compressor.placer.position;
        }
        checksum = checksum.then(run.checksum);
        cursor.sample += run.widths.iter().filter(|&&width| width > 0).count();
        if let Some(runs) = &mut runs {
            if lines.has_header {
                runs.firsts[cursor.family] = runs.runs.len();
            }
            runs.runs.push(run);
        }
        if compressor.output.block.bytes() >= limit {
            return checksum;
        }
    }
    cursor.finish(compressor, pieces);
    compressor.output.end_copy();
    checksum.then(compressor.summer.take())
}

/// What one run is to say.
struct Lines<'a> {
    family: Family,
    has_header: bool,
    samples: &'a [Sample],
}

impl Lines<'_> {
    /// Stops early at the line that takes the output to `limit` bytes.
    #[inline(never)]
    fn compress(&self, compressor: &mut Compressor<'_>, limit: usize) -> Run {
        let (pieces, start) = (compressor.pieces, compressor.placer.position);
        let (first_bit, mut widths) = (compressor.output.block.bits(), [0; RUN_LINES]);
        compressor.output.earliest_source = start;
        if self.has_header {
            compressor.piece(pieces.header(self.family));
        }
        for (sample, width) in self.samples.iter().zip(&mut widths) {
            // A line ends in literals, so no copy is held back after it.
            *width = text::write_sample(compressor, pieces, self.family, sample);
            compressor.summer.relieve();
            if compressor.output.block.bytes() >= limit {
                break;
            }
        }
        Run {
            bits: first_bit..compressor.output.block.bits(),
            checksum: compressor.summer.take(),
            reach: (start - compressor.output.earliest_source) as u32,
            widths,
        }
    }

    #[inline(never)]
    fn splice(&self, compressor: &mut Compressor<'_>, body: &[u8], old: &Run) -> Run {
        let (pieces, placer) = (compressor.pieces, &mut compressor.placer);
        if self.has_header {
            placer.piece(pieces.header(self.family));
        }
        for (sample, width) in self.samples.iter().zip(old.widths) {
            text::write_series(placer, pieces, self.family, sample);
            placer.position += u64::from(width);
        }
        if let Some(sample) = self.samples.last() {
            placer.plans.suggest(pieces.subject(sample.subject).number);
        }
        let block = &mut compressor.output.block;
        let first_bit = block.bits();
        block.splice(body, old.bits.clone());
        Run {
            bits: first_bit..block.bits(),
            ..*old
        }
    }
}
