//! Takes what it can from the last scrape's body, still compressed.
//!
//! A family is written in runs of up to 16 lines. A run's bits hold again if it has the same series, and
//! if its copies find the same text at the same distance. Copies are taken from names and labels
//! and never from values, so values may change, as long as they keep their width.
//!
//! For example, let one value go from 998 to 999. Its run is spliced in with that digit patched.
//! When it goes on to 1000, the run is compressed again. The lines after it are too, as far as they
//! copy from text before that value, which is now a byte further away. They come out as long as
//! they were, so the lines that copy from them are spliced in.

use std::collections::VecDeque;

use super::bits::WINDOW;
use super::checksum::Checksum;
use super::copies::Compressor;
use super::last::{Last, RUN_LINES, Run, Runs, Twin};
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
    // From this position on, every piece is as far back as it was in the last scrape. That holds for
    // as long as the runs are twins of old ones that followed each other too.
    let (mut steady_since, mut follower, mut next_old) = (0, 0, 0);
    while let Some((family, remaining)) = cursor.seek(pieces) {
        let start = compressor.placer.position;
        let (count, twin) = match last {
            Some(last) => last.align(*cursor, remaining, pieces, &mut next_old),
            None => (remaining.len().min(RUN_LINES), None),
        };
        let lines = Lines {
            family,
            first_sample: cursor.sample as u32,
            samples: &remaining[..count],
        };
        if let Some(twin) = twin
            && std::mem::replace(&mut follower, twin.index + 1) != twin.index
        {
            steady_since = start;
        }
        let spliced = twin.zip(last).and_then(|(twin, last)| {
            let is_steady = u64::from(twin.run.reach) <= start - steady_since;
            let spoilt = if is_steady { 0 } else { twin.run.tied_lines };
            splicer.splice(compressor, lines, last, twin, spoilt.into())
        });
        let is_spliced = spliced.is_some();
        let run = spliced.unwrap_or_else(|| {
            splicer.place(compressor);
            let same_text = twin.filter(|it| lines.has_the_values_of(it.samples));
            let run = lines.compress(compressor, limit, same_text.map(|it| it.run.checksum));
            if twin.is_none_or(|it| !it.run.has_the_layout_of(&run)) {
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
    /// An index into the family's column. The header comes before the first.
    first_sample: u32,
    samples: &'a [Sample],
}

impl Lines<'_> {
    #[inline]
    fn has_the_values_of(self, old: &[Sample]) -> bool {
        let mut pairs = old.iter().zip(self.samples);
        !text::has_timestamp(self.family) && pairs.all(|(old, new)| old.value == new.value)
    }

    /// Stops early at the line that takes the output to `limit` bytes, unless the checksum of all
    /// the lines is `known`.
    #[inline(never)]
    fn compress(
        self,
        compressor: &mut Compressor<'_>,
        limit: usize,
        known: Option<Checksum>,
    ) -> Run {
        let limit = known.map_or(limit, |_| usize::MAX);
        compressor.is_summed = known.is_some();
        let (pieces, start) = (compressor.pieces, compressor.placer.position);
        let first_bit = compressor.output.block.bits();
        let (mut lines, mut ends) = (0, [End::default(); RUN_LINES]);
        let (mut earliest_source, mut tied_lines) = (start, 0);
        compressor.output.earliest_source = start;
        if self.first_sample == 0 {
            compressor.piece(pieces.header(self.family));
        }
        for (sample, end) in self.samples.iter().zip(&mut ends) {
            // A line ends in literals, so no copy is held back after it.
            text::write_sample(compressor, pieces, self.family, sample);
            compressor.summer.relieve();
            lines += 1;
            let source = std::mem::replace(&mut compressor.output.earliest_source, start);
            if source < start {
                (earliest_source, tied_lines) = (earliest_source.min(source), lines);
            }
            // A run for which these overflow is never used again.
            end.bit = (compressor.output.block.bits() - first_bit) as u16;
            end.byte = (compressor.placer.position - start) as u16;
            if compressor.output.block.bytes() >= limit {
                break;
            }
        }
        compressor.is_summed = false;
        Run {
            bits: first_bit..compressor.output.block.bits(),
            checksum: known.unwrap_or_else(|| compressor.summer.take()),
            reach: (start - earliest_source) as u32,
            tied_lines,
            first_sample: self.first_sample,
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
    /// Writes an old run with the values of `lines`, and compresses its first `spoilt` lines again.
    /// `None`, and nothing written, if that would be all of them or if a value no longer fits.
    #[inline]
    fn splice(
        &mut self,
        compressor: &mut Compressor<'_>,
        lines: Lines<'a>,
        last: &Last<'_>,
        twin: Twin<'a>,
        spoilt: usize,
    ) -> Option<Run> {
        let old = Some(twin.run).filter(|_| spoilt < lines.samples.len())?;
        let (mut bits, mut checksum) = (old.bits.clone(), old.checksum);
        let is_patched = !lines.has_the_values_of(twin.samples);
        if is_patched {
            self.scratch.clear();
            (self.scratch).extend_from_slice(&last.body[bits.start / 8..bits.end / 8 + 9]);
            bits = bits.start % 8..bits.start % 8 + bits.len();
            let patcher = Patcher::new(&mut self.scratch, bits.start);
            checksum.crc ^= patch(patcher, (twin, &last.pieces), (lines, compressor.pieces))?;
        }
        let start = compressor.placer.position;
        let mut run = Run {
            bits: compressor.output.block.bits()..0,
            checksum,
            first_sample: lines.first_sample,
            ..*old
        };
        if spoilt > 0 {
            self.place(compressor);
            let samples = &lines.samples[..spoilt];
            let head = Lines { samples, ..lines }.compress(compressor, 0, Some(checksum));
            bits.start += usize::from(old.ends[spoilt - 1].bit);
            run.begin_with(&head);
        }
        let body = if is_patched { &self.scratch } else { last.body };
        compressor.output.block.splice(body, bits);
        run.bits.end = compressor.output.block.bits();

        let end = start + checksum.length;
        compressor.placer.position = end;
        self.unplaced.push_back((lines, old, start));
        while (self.unplaced.get(1)).is_some_and(|it| end - it.2 > WINDOW as u64) {
            self.unplaced.pop_front();
        }
        Some(run)
    }

    fn place(&mut self, compressor: &mut Compressor<'_>) {
        let (pieces, placer) = (compressor.pieces, &mut compressor.placer);
        if let Some(sample) = self.unplaced.back().and_then(|it| it.0.samples.last()) {
            placer.plans.suggest(pieces.subject(sample.subject).number);
        }
        for (lines, run, start) in self.unplaced.drain(..) {
            placer.position = start;
            if lines.first_sample == 0 {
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
    (twin, old_pieces): (Twin<'_>, &Pieces<'_>),
    (lines, pieces): (Lines<'_>, &Pieces<'_>),
) -> Option<u32> {
    let (mut was, mut is) = (LineEnd::new(), LineEnd::new());
    for ((old, new), &end) in twin.samples.iter().zip(lines.samples).zip(&twin.run.ends) {
        if old.value != new.value || text::has_timestamp(lines.family) {
            was.set(old_pieces.snapshot, lines.family, old.value);
            is.set(pieces.snapshot, lines.family, new.value);
            patcher.replace(end, &was, &is)?;
        }
    }
    Some(patcher.crc_change(twin.run.checksum.length as u16))
}
