//! Holds the gzip encoder to an independent inflater, on scrapes of any shape.

use std::io::Read;
use std::sync::Arc;

use super::gzip::Sizes;
use super::{CHUNK_BYTES, Compressed, Gzip, TextChunks};
use crate::metrics::{Collector, Collectors, Detail, Family, Snapshot, Subject};

/// Several times deflate's window, and still quick.
const MAX_TEXT_BYTES: usize = 100_000;
/// The first character and the size of: digits, ASCII, Latin-1, Cyrillic, Han and emoji.
const SCRIPTS: [(u32, u32); 6] = [
    (48, 10),
    (0, 128),
    (128, 128),
    (0x400, 256),
    (0x4e00, 20_000),
    (0x1_f300, 768),
];

/// Gives zeros after its end.
struct Choices<'a>(&'a [u8]);

impl Choices<'_> {
    fn byte(&mut self) -> usize {
        self.0.split_off_first().map_or(0, |&byte| byte.into())
    }

    /// Below 65,536, and as often small as large.
    fn size(&mut self) -> usize {
        (self.byte() << 8 | self.byte()) >> (self.byte() % 16)
    }

    /// Bytes of the input, or a run of them, or text of one script that does not repeat.
    fn label(&mut self) -> Vec<u8> {
        let kind = self.byte() % (SCRIPTS.len() + 2);
        let Some(&(first, count)) = SCRIPTS.get(kind) else {
            let own: Vec<_> = (0..self.byte() % 32).map(|_| self.byte() as u8).collect();
            let length = if kind == SCRIPTS.len() {
                own.len()
            } else {
                self.size()
            };
            return own.into_iter().cycle().take(length).collect();
        };
        let mut state = self.byte() as u32;
        let character = |_| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            char::from_u32(first + (state >> 12) % count).unwrap()
        };
        (0..self.size() / 4)
            .map(character)
            .collect::<String>()
            .into()
    }

    fn snapshot(&mut self, most_bytes: usize) -> Snapshot {
        let mut collectors = Collectors::NONE;
        Collector::ALL
            .iter()
            .for_each(|&it| collectors.set(it, true));
        let mut out = Snapshot::new(collectors);
        let (mut details, mut bytes) = (vec![Detail::default()], 0);
        let mut label = Vec::new();
        // Those of the latest subject, which its siblings have too.
        let mut samples: Vec<(Family, Detail, u64)> = Vec::new();
        out.begin(&Subject::default());
        while !self.0.is_empty() && bytes < most_bytes {
            let (action, mut first_new) = (self.byte() % 16, samples.len());
            let mut siblings = 0..1;
            match action {
                0 => break,
                1..=3 => {
                    label.truncate(self.size());
                    label.extend(self.label());
                    samples.truncate(self.byte());
                    first_new = 0;
                    out.begin(&Subject::new(&[("id", &label)]));
                }
                4 => (siblings, first_new) = (1..self.byte(), 0),
                5 | 6 => details.push(out.detail(&[("device", &self.label())])),
                _ => samples.push((
                    Family::ALL[self.byte() % Family::ALL.len()],
                    details[self.byte() % details.len()],
                    (self.size() as u64).wrapping_pow(action as u32 % 5),
                )),
            }
            bytes += label.len() / 8;
            for sibling in siblings {
                if sibling > 0 && bytes < most_bytes {
                    let name = [&label, sibling.to_string().as_bytes()].concat();
                    bytes += name.len();
                    out.begin(&Subject::new(&[("id", &name)]));
                }
                for &(family, detail, value) in &samples[first_new..] {
                    if bytes < most_bytes {
                        bytes += 64 + label.len() + out.detail_text(detail).len();
                        out.put_with(family, detail, value.wrapping_add(sibling as u64));
                    }
                }
            }
        }
        out
    }
}

/// `own_metrics` are the exporter's, with which every scrape ends.
pub fn gzip(input: &[u8], own_metrics: &str) {
    let (mut choices, mut gzip) = (Choices(input), Gzip::default());
    let least_chunk = [0, CHUNK_BYTES, 1 << 20][choices.byte() % 3];
    let sizes = Sizes {
        first_chunk: least_chunk + choices.size(),
        chunk: least_chunk + choices.size(),
        plans: choices.size() * 16,
    };
    let turns = choices.byte();
    // Each chunk has a code of its own, so a long text in tiny chunks would take seconds.
    let most_bytes = MAX_TEXT_BYTES.min(2000 + 8 * sizes.chunk);
    // The second scrape gets the buffers of the first.
    for _ in 0..2 {
        let mut snapshot = choices.snapshot(most_bytes);
        snapshot.own_metrics = own_metrics.into();
        let snapshot = Arc::new(snapshot);
        let text = Vec::from_iter(TextChunks::new(snapshot.clone())).concat();
        for body in read_in_turns(gzip.encode_in(sizes, &snapshot), turns) {
            let (mut rest, mut inflated) = (&body[..], Vec::new());
            let mut inflater = flate2::bufread::GzDecoder::new(&mut rest);
            inflater.read_to_end(&mut inflated).unwrap();
            assert!(inflated == text, "the body is not the text");
            assert!(rest.is_empty(), "bytes follow the body");
            assert!(
                body.len() <= text.len() || least_chunk == 0,
                "the body is larger than its text"
            );
        }
        if choices.0.is_empty() {
            break;
        }
    }
}

/// What each of two readers gets, if the bits of `turns` say whose turn it is.
fn read_in_turns(compressed: Compressed, turns: usize) -> Vec<Vec<u8>> {
    let mut readers = match compressed {
        Compressed::Whole(body) => return vec![body.into()],
        Compressed::Streamed(chunks) => vec![(chunks, Vec::new()); 2],
    };
    for turn in 0..32 {
        let (chunks, body) = &mut readers[turns >> (turn % 8) & 1];
        body.extend(chunks.next());
    }
    let whole = |(chunks, mut body): (_, Vec<_>)| {
        body.extend(chunks);
        body.concat()
    };
    readers.into_iter().map(whole).collect()
}
