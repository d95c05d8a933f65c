//! Holds the gzip encoder to an independent inflater, on scrapes of any shape.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use super::gzip::Sizes;
use super::{CHUNK_BYTES, Compressed, Gzip, TextChunks};
use crate::metrics::{Collector, Collectors, Family, Snapshot, Subject};

/// Several times deflate's window, and still quick.
const MAX_TEXT_BYTES: usize = 100_000;
const MAX_SCRAPES: u64 = 8;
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

    fn scene(&mut self, most_bytes: usize) -> Scene {
        let mut scene = Scene::default();
        let (mut bytes, mut label) = (0, Vec::new());
        // Those of the latest subject, which its siblings have too.
        let mut samples: Vec<Line> = Vec::new();
        scene.details.push(Vec::new());
        scene.subjects.push((Subject::default(), Vec::new()));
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
                    scene.subjects.push((subject(&label), Vec::new()));
                }
                4 => (siblings, first_new) = (1..self.byte(), 0),
                5 | 6 => scene.details.push(self.label()),
                _ => samples.push(self.line(&scene, action)),
            }
            bytes += label.len() / 8;
            for sibling in siblings {
                if sibling > 0 && bytes < most_bytes {
                    let name = [&label, sibling.to_string().as_bytes()].concat();
                    bytes += name.len();
                    scene.subjects.push((subject(&name), Vec::new()));
                }
                for &(family, detail, value) in &samples[first_new..] {
                    if bytes < most_bytes {
                        bytes += 64 + label.len() + scene.details[detail].len();
                        let line = (family, detail, value.wrapping_add(sibling as u64));
                        scene.subjects.last_mut().unwrap().1.push(line);
                    }
                }
            }
        }
        scene
    }

    fn line(&mut self, scene: &Scene, action: usize) -> Line {
        (
            Family::ALL[self.byte() % Family::ALL.len()],
            self.byte() % scene.details.len(),
            (self.size() as u64).wrapping_pow(action as u32 % 5),
        )
    }

    /// One of the things that happen to a host between two scrapes.
    fn edit(&mut self, scene: &mut Scene) {
        let (action, count) = (self.byte() % 12, scene.subjects.len());
        let (index, other) = (self.byte() % count, self.byte() % count);
        let line = self.line(scene, action);
        let lines = &mut scene.subjects[index].1;
        let chosen = self.byte() % lines.len().max(1);
        match (action, lines.get_mut(chosen)) {
            (0 | 1, Some(old)) => old.2 = old.2.wrapping_add(1),
            (2..=4, Some(old)) => old.2 = line.2,
            (5, Some(&mut (family, ..))) if other % 2 == 0 => {
                for (_, lines) in &mut scene.subjects {
                    lines.retain(|line| line.0 != family);
                }
            }
            (5, Some(_)) => drop(lines.remove(chosen)),
            (6, _) => lines.push(line),
            (7, _) if count > 1 => drop(scene.subjects.remove(index)),
            (8, _) => scene.subjects.swap(index, other),
            (9, _) => {
                let lines = lines.clone();
                (scene.subjects).insert(other, (subject(&self.short_label()), lines));
            }
            (10, _) => scene.subjects[index].0 = subject(&self.short_label()),
            _ => scene.details[line.1] = self.short_label(),
        }
    }

    fn short_label(&mut self) -> Vec<u8> {
        let mut label = self.label();
        label.truncate(300);
        label
    }
}

/// A family, an index into the details, and a value.
type Line = (Family, usize, u64);

/// What a scrape says.
#[derive(Default)]
struct Scene {
    subjects: Vec<(Subject, Vec<Line>)>,
    details: Vec<Vec<u8>>,
}

impl Scene {
    fn snapshot(&self) -> Snapshot {
        let mut collectors = Collectors::NONE;
        Collector::ALL
            .iter()
            .for_each(|&it| collectors.set(it, true));
        let mut out = Snapshot::new(collectors);
        let details = self.details.iter().map(|it| out.detail(&[("device", it)]));
        let details: Vec<_> = details.collect();
        for (subject, lines) in &self.subjects {
            out.begin(subject);
            for &(family, detail, value) in lines {
                out.put_with(family, details[detail], value);
            }
        }
        out
    }
}

fn subject(id: &[u8]) -> Subject {
    Subject::new(&[("id", id)])
}

/// One encoder gets a series of scrapes, each a little or wholly different from the last.
/// `own_metrics` are the exporter's, with which every scrape ends.
pub fn gzip(input: &[u8], own_metrics: &str) {
    let (mut choices, mut gzip) = (Choices(input), Gzip::default());
    let least_chunk = [0, CHUNK_BYTES, 1 << 20][choices.byte() % 3];
    let sizes = Sizes {
        first_chunk: least_chunk + choices.size(),
        chunk: least_chunk + choices.size(),
        plans: choices.size() * 16,
        kept: 1 << 20,
    };
    let turns = choices.byte();
    // Each chunk has a code of its own, so a long text in tiny chunks would take seconds.
    let most_bytes = MAX_TEXT_BYTES.min(2000 + 8 * sizes.chunk);
    let mut scene = choices.scene(most_bytes);
    for scrape in 0..MAX_SCRAPES {
        let mut snapshot = scene.snapshot();
        snapshot.taken_at = Duration::from_millis(999 * scrape);
        snapshot.own_metrics = format!("{own_metrics}scrapes {}\n", 4 * scrape);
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
        match choices.byte() % 8 {
            7 => scene = choices.scene(most_bytes),
            edits => (0..edits).for_each(|_| choices.edit(&mut scene)),
        }
    }
}

/// Starts from `subjects` cgroups that have `families` each, which random input seldom comes to.
#[cfg(test)]
pub fn host_with_edits(subjects: u8, families: &[u8], edits: &[u8]) -> Vec<u8> {
    let [whole_bodies, one_label, siblings, end] = [2, 1, 4, 0];
    let mut input = vec![whole_bodies, 0, 0, 0, 0, 0, 0, 255, 255, 0, 0];
    input.extend([one_label, 0, 0, 0, 0, 7, 1, 144, 0, 0]);
    for &family in families {
        input.extend([11, family, 0, family, 250, family]);
    }
    input.extend([siblings, subjects, end]);
    input.extend(edits);
    input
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
