//! Takes what it can from the last scrape's body, still compressed.
//!
//! A family is written in runs of 16 lines. A run's bits hold again if it has the same series, and
//! if its copies find the same text at the same distance. Copies are taken from names and labels
//! and never from values, so values may change, as long as they keep their width.
//!
//! For example, let one value go from 998 to 999. Its run is spliced in with that digit patched.
//! When it goes on to 1000, the run is compressed again. The runs after it are too, as far as they
//! copy from text before that value, which is now a byte further away. They come out as long as
//! they were, so the runs that copy from them are spliced in.

use std::collections::VecDeque;

use super::bits::WINDOW;
use super::checksum::Checksum;
use super::copies::Compressor;
use super::last::{Last, RUN_LINES, Run, Runs};
use super::patch::{End, Patcher};
use crate::expose::pieces::Pieces;
use crate::expose::text::{self, Cursor, LineEnd, Sink};
use crate::metrics::{Family, Sample};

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
    let mut splicer = Splicer::default();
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
        let lines = Lines {
            family,
            has_header: cursor.sample == 0,
            samples: &samples[..samples.len().min(RUN_LINES)],
        };
        let old = last.and_then(|last| Some((last, last.find(*cursor, lines.samples, pieces)?)));
        let in_reach = old.filter(|(_, (run, _))| u64::from(run.reach) <= start - steady_since);
        let spliced = in_reach.and_then(|(last, old)| splicer.splice(compressor, lines, last, old));
        let is_spliced = spliced.is_some();
        let run = spliced.unwrap_or_else(|| {
            splicer.place(compressor);
            let run = lines.compress(compressor, limit);
            if old.is_none_or(|(_, (old, _))| !old.has_the_layout_of(&run)) {
                steady_since = compressor.placer.position;
            }
            run
        });
        checksum = checksum.then(run.checksum);
        cursor.sample += usize::from(run.lines);
        if let Some(runs) = &mut runs {
            runs.push(family, run, is_spliced);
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
#[derive(Clone, Copy)]
struct Lines<'a> {
    family: Family,
    has_header: bool,
    samples: &'a [Sample],
}

impl Lines<'_> {
    /// Stops early at the line that takes the output to `limit` bytes.
    #[inline(never)]
    fn compress(self, compressor: &mut Compressor<'_>, limit: usize) -> Run {
        let (pieces, start) = (compressor.pieces, compressor.placer.position);
        let first_bit = compressor.output.block.bits();
        let (mut lines, mut ends) = (0, [End::default(); RUN_LINES]);
        compressor.output.earliest_source = start;
        if self.has_header {
            compressor.piece(pieces.header(self.family));
        }
        for (sample, end) in self.samples.iter().zip(&mut ends) {
            // A line ends in literals, so no copy is held back after it.
            text::write_sample(compressor, pieces, self.family, sample);
            compressor.summer.relieve();
            lines += 1;
            // A run for which these overflow is never used again.
            end.bit = (compressor.output.block.bits() - first_bit) as u16;
            end.byte = (compressor.placer.position - start) as u16;
            if compressor.output.block.bytes() >= limit {
                break;
            }
        }
        Run {
            bits: first_bit..compressor.output.block.bits(),
            checksum: compressor.summer.take(),
            reach: (start - compressor.output.earliest_source) as u32,
            lines,
            ends,
        }
    }
}

#[derive(Default)]
struct Splicer<'a> {
    /// The spliced runs that are still within reach, and where they start. Their pieces are placed
    /// only once a run is compressed, since only that can copy from them.
    unplaced: VecDeque<(Lines<'a>, &'a Run, u64)>,
    /// The bits of the run that is being patched.
    scratch: Vec<u8>,
}

impl<'a> Splicer<'a> {
    /// Writes an old run with the values of `lines`. `None`, and nothing written, if one of them
    /// no longer fits.
    #[inline]
    fn splice(
        &mut self,
        compressor: &mut Compressor<'_>,
        lines: Lines<'a>,
        last: &Last<'_>,
        (old, old_samples): (&'a Run, &[Sample]),
    ) -> Option<Run> {
        let (mut body, mut bits, mut checksum) = (last.body, old.bits.clone(), old.checksum);
        let mut pairs = old_samples.iter().zip(lines.samples);
        if text::has_timestamp(lines.family) || pairs.any(|(old, new)| old.value != new.value) {
            self.scratch.clear();
            (self.scratch).extend_from_slice(&body[bits.start / 8..bits.end / 8 + 9]);
            bits = bits.start % 8..bits.start % 8 + bits.len();
            let patcher = Patcher::new(&mut self.scratch, bits.start);
            let old = (old, old_samples, &last.pieces);
            checksum.crc ^= patch(patcher, old, lines, compressor.pieces)?;
            body = &self.scratch;
        }
        let (block, position) = (
            &mut compressor.output.block,
            &mut compressor.placer.position,
        );
        let first_bit = block.bits();
        block.splice(body, bits);

        self.unplaced.push_back((lines, old, *position));
        *position += checksum.length;
        while (self.unplaced.get(1)).is_some_and(|it| *position - it.2 > WINDOW as u64) {
            self.unplaced.pop_front();
        }
        Some(Run {
            bits: first_bit..block.bits(),
            checksum,
            ..*old
        })
    }

    fn place(&mut self, compressor: &mut Compressor<'_>) {
        let (pieces, placer) = (compressor.pieces, &mut compressor.placer);
        if let Some(sample) = self.unplaced.back().and_then(|it| it.0.samples.last()) {
            placer.plans.suggest(pieces.subject(sample.subject).number);
        }
        for (lines, run, start) in self.unplaced.drain(..) {
            placer.position = start;
            if lines.has_header {
                placer.piece(pieces.header(lines.family));
            }
            for (sample, end) in lines.samples.iter().zip(&run.ends) {
                text::write_series(placer, pieces, lines.family, sample);
                placer.position = start + u64::from(end.byte);
            }
        }
    }
}

/// Returns what the new values do to the run's CRC.
#[inline(never)]
fn patch(
    mut patcher: Patcher<'_>,
    (run, old_samples, old_pieces): (&Run, &[Sample], &Pieces<'_>),
    Lines {
        family, samples, ..
    }: Lines<'_>,
    pieces: &Pieces<'_>,
) -> Option<u32> {
    let (mut was, mut is) = (LineEnd::new(), LineEnd::new());
    for ((old, new), &end) in old_samples.iter().zip(samples).zip(&run.ends) {
        if old.value != new.value || text::has_timestamp(family) {
            was.set(old_pieces.snapshot, family, old.value);
            is.set(pieces.snapshot, family, new.value);
            patcher.replace(end, &was, &is)?;
        }
    }
    Some(patcher.crc_change(run.checksum.length as u16))
}
