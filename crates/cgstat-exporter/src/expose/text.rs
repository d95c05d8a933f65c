//! The text format.

use crate::metrics::{Detail, Sample, Snapshot};
use crate::metrics::{Family, Scale, unpack_time};

/// Where text goes.
pub trait Sink {
    fn bytes(&mut self, text: &[u8]);

    /// Within one snapshot, the same `piece` always comes with the same text.
    fn piece(&mut self, _piece: Piece, text: &[u8]) {
        self.bytes(text);
    }
}

/// Numbers the parts of a snapshot's text that are long or that recur.
#[derive(Clone, Copy)]
pub struct Piece(pub usize);

impl Piece {
    const OWN_METRICS: Self = Self(0);
    const HELP_MARK: Self = Self(1);
    const TYPE_MARK: Self = Self(2);
    const FIRST_NAME: usize = 3;
    const FIRST_HELP: usize = Self::FIRST_NAME + Family::ALL.len();
    const FIRST_SUBJECT: usize = Self::FIRST_HELP + Family::ALL.len();

    pub fn count(snapshot: &Snapshot) -> usize {
        Self::FIRST_SUBJECT + snapshot.subjects().len() + snapshot.detail_count()
    }

    fn detail(snapshot: &Snapshot, detail: Detail) -> Self {
        Self(Self::FIRST_SUBJECT + snapshot.subjects().len() + detail.index())
    }
}

/// How much of a snapshot's text has been written.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// An index into `Family::ALL`; the exporter's own metrics follow the last.
    family: usize,
    sample: usize,
}

impl Cursor {
    pub fn is_at_end(self) -> bool {
        self.family > Family::ALL.len()
    }

    /// Writes whole lines, at least one, until the sink is full or the text ends.
    #[inline]
    pub fn write<S: Sink>(
        &mut self,
        sink: &mut S,
        snapshot: &Snapshot,
        is_full: impl Fn(&S) -> bool,
    ) {
        while let Some(&family) = Family::ALL.get(self.family) {
            let column = snapshot.column(family);
            if self.sample == 0 && !column.is_empty() {
                write_header(sink, family);
            }
            let mut samples = column[self.sample..].iter();
            while let Some(sample) = samples.next() {
                write_sample(sink, snapshot, family, sample);
                if is_full(sink) {
                    self.sample = column.len() - samples.len();
                    return;
                }
            }
            self.family += 1;
            self.sample = 0;
        }
        sink.piece(Piece::OWN_METRICS, snapshot.own_metrics.as_bytes());
        self.family += 1;
    }

    /// Writes again the latest lines of the family that it is in: `bytes` of them, or all.
    pub fn write_preceding(self, sink: &mut impl Sink, snapshot: &Snapshot, bytes: usize) {
        let Some(&family) = Family::ALL.get(self.family) else {
            return;
        };
        let written = &snapshot.column(family)[..self.sample];
        let mut total = 0;
        let first = written.iter().rposition(|sample| {
            total += family.definition().name.len()
                + snapshot.subjects()[sample.subject as usize].labels().len()
                + snapshot.detail_text(sample.detail).len();
            total >= bytes
        });
        for sample in &written[first.unwrap_or(0)..] {
            write_sample(sink, snapshot, family, sample);
        }
    }
}

#[inline]
fn write_sample(sink: &mut impl Sink, snapshot: &Snapshot, family: Family, sample: &Sample) {
    let subject = snapshot.subjects()[sample.subject as usize].labels();
    let detail = snapshot.detail_text(sample.detail);

    write_name(sink, family);
    if !subject.is_empty() {
        sink.bytes(b"{");
        sink.piece(
            Piece(Piece::FIRST_SUBJECT + sample.subject as usize),
            subject,
        );
    }
    if !detail.is_empty() {
        sink.bytes(if subject.is_empty() { b"{" } else { b"," });
        sink.piece(Piece::detail(snapshot, sample.detail), detail);
    }

    let mut end = LineEnd::new();
    if !subject.is_empty() || !detail.is_empty() {
        end.push(b'}');
    }
    end.push(b' ');
    end.push_value(sample.value, family.definition().scale);
    // A timestamp turns staleness off, so the sample outlives its cgroup. Alerts on vanished
    // containers need that of this family; in any other it would leave ghosts.
    if family == Family::LastSeen {
        end.push(b' ');
        end.push_integer(snapshot.taken_at.as_millis() as u64);
    }
    end.push(b'\n');
    sink.bytes(&end.bytes[..end.length]);
}

#[cold]
fn write_header(sink: &mut impl Sink, family: Family) {
    let definition = family.definition();
    sink.piece(Piece::HELP_MARK, b"# HELP ");
    write_name(sink, family);
    sink.bytes(b" ");
    sink.piece(
        Piece(Piece::FIRST_HELP + family as usize),
        definition.help.as_bytes(),
    );
    sink.piece(Piece::TYPE_MARK, b"\n# TYPE ");
    write_name(sink, family);
    for text in [" ", definition.kind.name(), "\n"] {
        sink.bytes(text.as_bytes());
    }
}

#[inline]
fn write_name(sink: &mut impl Sink, family: Family) {
    let piece = Piece(Piece::FIRST_NAME + family as usize);
    sink.piece(piece, family.definition().name.as_bytes());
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
