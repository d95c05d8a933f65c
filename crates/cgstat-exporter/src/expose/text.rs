//! The text format.

use super::pieces::{Piece, Pieces};
use crate::metrics::{Family, Sample, Scale, Snapshot, unpack_time};

/// How most lines end.
pub const ZERO_END: &[u8] = b"} 0\n";

/// Where text goes.
pub trait Sink {
    fn bytes(&mut self, text: &[u8]);

    #[inline]
    fn piece(&mut self, piece: Piece<'_>) {
        self.bytes(piece.text);
    }

    #[inline]
    fn zero(&mut self) {
        self.bytes(ZERO_END);
    }
}

/// How much of a snapshot's text has been written.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// An index into `Family::ALL`; the exporter's own metrics follow the last.
    pub family: usize,
    pub sample: usize,
}

impl Cursor {
    pub fn is_at_end(self) -> bool {
        self.family > Family::ALL.len()
    }

    /// Moves on to a family that has samples left, and gives those. `None` after the last.
    #[inline]
    pub fn seek<'a>(&mut self, pieces: &Pieces<'a>) -> Option<(Family, &'a [Sample])> {
        loop {
            let family = *Family::ALL.get(self.family)?;
            match &pieces.snapshot.column(family)[self.sample..] {
                [] => (self.family, self.sample) = (self.family + 1, 0),
                samples => return Some((family, samples)),
            }
        }
    }

    /// Writes whole lines, at least one, until the sink is full or the text ends.
    #[inline]
    pub fn write<S: Sink>(
        &mut self,
        sink: &mut S,
        pieces: &Pieces<'_>,
        is_full: impl Fn(&S) -> bool,
    ) {
        while let Some((family, samples)) = self.seek(pieces) {
            if self.sample == 0 {
                sink.piece(pieces.header(family));
            }
            for sample in samples {
                write_sample(sink, pieces, family, sample);
                self.sample += 1;
                if is_full(sink) {
                    return;
                }
            }
        }
        self.finish(sink, pieces);
    }

    /// Writes the exporter's own metrics, once [`Self::seek`] has found no more samples.
    pub fn finish(&mut self, sink: &mut impl Sink, pieces: &Pieces<'_>) {
        for (piece, value) in pieces.own_lines() {
            sink.piece(piece);
            sink.bytes(value);
        }
        self.family += 1;
    }

    /// Writes again the latest lines of the family that it is in: `bytes` of them, or all.
    pub fn write_preceding(self, sink: &mut impl Sink, pieces: &Pieces<'_>, bytes: usize) {
        let Some(&family) = Family::ALL.get(self.family) else {
            return;
        };
        let written = &pieces.snapshot.column(family)[..self.sample];
        let mut total = 0;
        let first = written.iter().rposition(|sample| {
            total += family.definition().name.len()
                + pieces.subject(sample.subject).text.len()
                + pieces.detail(sample.detail).text.len();
            total >= bytes
        });
        for sample in &written[first.unwrap_or(0)..] {
            write_sample(sink, pieces, family, sample);
        }
    }
}

#[inline(always)]
pub fn write_sample(sink: &mut impl Sink, pieces: &Pieces<'_>, family: Family, sample: &Sample) {
    let has_labels = write_series(sink, pieces, family, sample);
    if has_labels && sample.value == 0 && !has_timestamp(family) {
        return sink.zero();
    }
    let mut end = LineEnd::new();
    end.set(pieces.snapshot, family, sample.value);
    sink.bytes(&end.bytes[if has_labels { 0 } else { 1 }..end.length]);
}

/// Writes the name and the labels, without the closing brace. False if there are no labels.
#[inline(always)]
pub fn write_series(
    sink: &mut impl Sink,
    pieces: &Pieces<'_>,
    family: Family,
    sample: &Sample,
) -> bool {
    let (subject, detail) = (pieces.subject(sample.subject), pieces.detail(sample.detail));
    let (first, second) = match (subject.text, detail.text) {
        ([], []) => {
            sink.bytes(family.definition().name.as_bytes());
            return false;
        }
        ([], _) => (detail, None),
        (_, []) => (subject, None),
        _ => (subject, Some(detail)),
    };
    sink.piece(pieces.opening(family));
    sink.piece(first);
    if let Some(second) = second {
        sink.bytes(b",");
        sink.piece(second);
    }
    true
}

/// A timestamp turns staleness off, so the sample outlives its cgroup. Alerts on vanished
/// containers need that of this family; in any other it would leave ghosts.
#[inline]
pub fn has_timestamp(family: Family) -> bool {
    family == Family::LastSeen
}

/// What follows the labels: at most a 30-character value, a 20-digit time and four separators.
pub struct LineEnd {
    bytes: [u8; Self::CAPACITY],
    length: usize,
    digits: itoa::Buffer,
}

impl LineEnd {
    pub const CAPACITY: usize = 64;
    const START: &[u8] = b"} ";

    #[inline]
    pub fn new() -> Self {
        let mut bytes = [0; Self::CAPACITY];
        bytes[..Self::START.len()].copy_from_slice(Self::START);
        Self {
            bytes,
            length: Self::START.len(),
            digits: itoa::Buffer::new(),
        }
    }

    /// From the value to the end of the line.
    #[inline]
    pub fn text(&self) -> &[u8] {
        &self.bytes[Self::START.len()..self.length]
    }

    #[inline(always)]
    pub fn set(&mut self, snapshot: &Snapshot, family: Family, value: u64) {
        self.length = Self::START.len();
        match family.definition().scale {
            _ if value == 0 => self.push(b'0'),
            Scale::Whole => self.push_integer(value),
            Scale::Signed => self.push_integer(value.cast_signed()),
            Scale::Millionths => {
                self.push_decimal(value / 1_000_000, (value % 1_000_000) as u32 * 1000);
            }
            Scale::Seconds => {
                let time = unpack_time(value);
                self.push_decimal(time.as_secs(), time.subsec_nanos());
            }
        }
        if has_timestamp(family) {
            self.push(b' ');
            self.push_integer(snapshot.taken_at.as_millis() as u64);
        }
        self.push(b'\n');
    }

    #[inline(always)]
    fn push(&mut self, byte: u8) {
        self.bytes[self.length] = byte;
        self.length += 1;
    }

    #[inline(always)]
    fn push_integer(&mut self, value: impl itoa::Integer) {
        let digits = self.digits.format(value).as_bytes();
        self.bytes[self.length..][..digits.len()].copy_from_slice(digits);
        self.length += digits.len();
    }

    /// A fraction has three, six or nine digits. Were every trailing zero dropped, a counter would
    /// change its width in one scrape of five, and gzip could not patch it in place.
    fn push_decimal(&mut self, whole: u64, billionths: u32) {
        self.push_integer(whole);
        // The added 1 keeps the fraction's leading zeros, and then becomes the point.
        let fraction = match billionths {
            0 => return,
            _ if billionths.is_multiple_of(1_000_000) => 1000 + billionths / 1_000_000,
            _ if billionths.is_multiple_of(1000) => 1_000_000 + billionths / 1000,
            _ => 1_000_000_000 + billionths,
        };
        let point = self.length;
        self.push_integer(fraction);
        self.bytes[point] = b'.';
    }
}
