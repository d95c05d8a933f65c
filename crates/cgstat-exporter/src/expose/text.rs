//! The text format.

use super::pieces::{Piece, Pieces};
use crate::metrics::{Family, Sample, Scale, unpack_time};

/// Where text goes.
pub trait Sink {
    fn bytes(&mut self, text: &[u8]);

    #[inline]
    fn piece(&mut self, piece: Piece<'_>) {
        self.bytes(piece.text);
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

/// Returns the number of bytes that follow the line's last piece.
#[inline(always)]
pub fn write_sample(
    sink: &mut impl Sink,
    pieces: &Pieces<'_>,
    family: Family,
    sample: &Sample,
) -> u8 {
    let mut end = LineEnd::new();
    if write_series(sink, pieces, family, sample) {
        end.push(b'}');
    }
    end.push(b' ');
    end.push_value(sample.value, family.definition().scale);
    if has_timestamp(family) {
        end.push(b' ');
        end.push_integer(pieces.snapshot.taken_at.as_millis() as u64);
    }
    end.push(b'\n');
    sink.bytes(&end.bytes[..end.length]);
    end.length as u8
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
struct LineEnd {
    bytes: [u8; 64],
    length: usize,
}

impl LineEnd {
    fn new() -> Self {
        Self {
            bytes: [0; 64],
            length: 0,
        }
    }

    fn push(&mut self, byte: u8) {
        self.bytes[self.length] = byte;
        self.length += 1;
    }

    #[inline]
    fn push_value(&mut self, value: u64, scale: Scale) {
        match scale {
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
    }

    #[inline]
    fn push_integer(&mut self, value: impl itoa::Integer) {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(value).as_bytes();
        self.bytes[self.length..][..digits.len()].copy_from_slice(digits);
        self.length += digits.len();
    }

    fn push_decimal(&mut self, whole: u64, billionths: u32) {
        self.push_integer(whole);
        if billionths > 0 {
            // The added 1 keeps the fraction's leading zeros, and then becomes the point.
            let point = self.length;
            self.push_integer(1_000_000_000 + billionths);
            self.bytes[point] = b'.';
            while self.bytes[self.length - 1] == b'0' {
                self.length -= 1;
            }
        }
    }
}
