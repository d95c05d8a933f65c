//! The text format.

use std::sync::Arc;

use crate::metrics::{Family, Scale, unpack_time};
use crate::snapshot::{Sample, Snapshot};

/// The text is several times the size of the snapshot, so it is never held whole.
const CHUNK_BYTES: usize = 32 * 1024;

/// A snapshot's text, rendered a piece at a time as it is asked for.
pub struct TextChunks {
    snapshot: Arc<Snapshot>,
    /// An index into `Family::ALL`; the exporter's own metrics follow the last.
    family: usize,
    sample: usize,
}

impl TextChunks {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self {
            snapshot,
            family: 0,
            sample: 0,
        }
    }
}

impl Iterator for TextChunks {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if self.family > Family::ALL.len() {
            return None;
        }
        let mut text = Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 8);
        while let Some(&family) = Family::ALL.get(self.family) {
            for sample in &self.snapshot.column(family)[self.sample..] {
                if text.len() >= CHUNK_BYTES {
                    return Some(text);
                }
                if self.sample == 0 {
                    write_header(&mut text, family);
                }
                write_sample(&mut text, &self.snapshot, family, sample);
                self.sample += 1;
            }
            self.family += 1;
            self.sample = 0;
        }
        text.extend_from_slice(self.snapshot.own_metrics.as_bytes());
        self.family += 1;
        Some(text)
    }
}

pub(super) fn write_header(text: &mut Vec<u8>, family: Family) {
    let definition = family.definition();
    let (name, kind) = (definition.name, definition.kind.name());
    for piece in [
        "# HELP ",
        name,
        " ",
        definition.help,
        "\n# TYPE ",
        name,
        " ",
        kind,
        "\n",
    ] {
        text.extend_from_slice(piece.as_bytes());
    }
}

/// Writes one line, and returns where in `text` the subject's labels start.
pub(super) fn write_sample(
    text: &mut Vec<u8>,
    snapshot: &Snapshot,
    family: Family,
    sample: &Sample,
) -> usize {
    let definition = family.definition();
    let subject = snapshot.subjects()[sample.subject as usize].as_str();
    let detail = snapshot.detail_text(sample.detail);
    let has_labels = !subject.is_empty() || !detail.is_empty();

    text.extend_from_slice(definition.name.as_bytes());
    if has_labels {
        text.push(b'{');
    }
    let labels_start = text.len();
    text.extend_from_slice(subject.as_bytes());
    if !subject.is_empty() && !detail.is_empty() {
        text.push(b',');
    }
    text.extend_from_slice(detail.as_bytes());
    if has_labels {
        text.push(b'}');
    }
    text.push(b' ');
    match definition.scale {
        Scale::Whole => write_integer(text, sample.value),
        Scale::Signed => write_integer(text, sample.value.cast_signed()),
        Scale::Millionths => write_decimal(
            text,
            sample.value / 1_000_000,
            (sample.value % 1_000_000) as u32 * 1000,
        ),
        Scale::Seconds => {
            let time = unpack_time(sample.value);
            write_decimal(text, time.as_secs(), time.subsec_nanos());
        }
    }
    // A timestamp turns staleness off, so the sample outlives its cgroup. Alerts on vanished
    // containers need that of this family; in any other it would leave ghosts.
    if family == Family::LastSeen {
        text.push(b' ');
        write_integer(text, snapshot.taken_at.as_millis() as u64);
    }
    text.push(b'\n');
    labels_start
}

fn write_integer(text: &mut Vec<u8>, value: impl itoa::Integer) {
    text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn write_decimal(text: &mut Vec<u8>, whole: u64, billionths: u32) {
    write_integer(text, whole);
    if billionths > 0 {
        // The added 1 keeps the fraction's leading zeros, and then becomes the point.
        let point = text.len();
        write_integer(text, 1_000_000_000 + billionths);
        text[point] = b'.';
        while text.pop_if(|digit| *digit == b'0').is_some() {}
    }
}
