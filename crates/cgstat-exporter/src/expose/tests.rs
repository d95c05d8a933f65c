//! The text against the `prometheus` crate's, and gzip against an ordinary decompressor.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prometheus::{CounterVec, Opts, Registry, TextEncoder};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};

use super::gzip::{GzipChunks, Sizes};
use super::{CHUNK_BYTES, Compressed, Gzip, TextChunks, invariants};
use crate::metrics::Snapshot;
use crate::metrics::{Collectors, Family, Subject, pack_time};
use crate::telemetry::Telemetry;

fn text(snapshot: &Arc<Snapshot>) -> String {
    String::from_utf8(Vec::from_iter(TextChunks::new(snapshot.clone())).concat()).unwrap()
}

/// Every scrape ends with these.
fn own_metrics() -> String {
    let mut text = String::new();
    Telemetry::new().unwrap().write(&mut text).unwrap();
    text
}

fn decompress(body: &[u8]) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(body)
        .read_to_string(&mut text)
        .unwrap();
    text
}

fn whole(compressed: Compressed) -> Bytes {
    match compressed {
        Compressed::Whole(body) => body,
        Compressed::Streamed(_) => panic!("a small body is streamed"),
    }
}

fn streamed(compressed: Compressed) -> GzipChunks {
    match compressed {
        Compressed::Whole(_) => panic!("a large body is held whole"),
        Compressed::Streamed(chunks) => chunks,
    }
}

fn body(compressed: Compressed) -> Vec<u8> {
    match compressed {
        Compressed::Whole(body) => body.into(),
        Compressed::Streamed(chunks) => chunks.collect::<Vec<_>>().concat(),
    }
}

/// Streams all but the smallest bodies, in chunks of the usual size.
const STREAMING: Sizes = Sizes {
    first_chunk: CHUNK_BYTES,
    chunk: CHUNK_BYTES,
    plans: 1 << 20,
    kept: 1 << 20,
};

/// A subject's labels, and for each sample a family, a detail and a value.
type Samples = (String, Vec<(usize, usize, u64)>);

fn subject() -> impl Strategy<Value = Samples> {
    let name = prop_oneof![
        1 => Just(String::new()),
        20 => any::<(bool, u128, u8)>().prop_map(|(is_pod, id, shift)| {
            format!("/{}/{:x}.scope", if is_pod { "kubepods" } else { "system.slice" }, id >> (shift % 128))
        }),
        2 => (any::<String>(), 0..40_usize).prop_map(|(text, times)| text.repeat(times)),
        // Around the size of deflate's window, and of half of it.
        1 => (16_000..16_500_usize, 1..3_usize).prop_map(|(length, times)| "x".repeat(length * times)),
    ];
    (
        name,
        prop::collection::vec(
            (0..4_usize, 0..4_usize, prop_oneof![0..3_u64, any::<u64>()]),
            0..8,
        ),
    )
}

fn snapshot(subjects: &[Samples], offset: u64) -> Arc<Snapshot> {
    let mut snapshot = Snapshot::new(Collectors::default());
    let details = ["", "x", "/dev/sda", &"long".repeat(100)]
        .map(|device| snapshot.detail(&[("device", device.as_bytes())]));
    for (name, samples) in subjects {
        snapshot.begin(&Subject::new(&[("id", name.as_bytes())]));
        for &(family, detail, value) in samples {
            let family = [
                Family::CpuUser,
                Family::FsReads,
                Family::LastSeen,
                Family::ContainerExitCode,
            ][family];
            snapshot.put_with(family, details[detail], value.wrapping_add(offset));
        }
    }
    snapshot.own_metrics = "up 1\n".into();
    Arc::new(snapshot)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn text_equals_the_prometheus_crates(id in "/(?s:[^\u{fffd}]){0,20}", nanoseconds in 0..1_000_000_000_000_000_u64) {
        let definition = Family::CpuUsage.definition();
        let oracle = CounterVec::new(Opts::new(definition.name, definition.help), &["cpu", "id"]).unwrap();
        oracle.with_label_values(&["total", &id]).inc_by(nanoseconds as f64 / 1e9);
        let registry = Registry::new();
        registry.register(Box::new(oracle)).unwrap();

        // The crate sorts labels, so here the subject is the one that comes first.
        let mut snapshot = Snapshot::new(Collectors::default());
        snapshot.begin(&Subject::new(&[("cpu", b"total")]));
        let detail = snapshot.detail(&[("id", id.as_bytes())]);
        snapshot.put_with(Family::CpuUsage, detail, pack_time(Duration::from_nanos(nanoseconds)));
        let (ours, theirs) = (text(&Arc::new(snapshot)), TextEncoder.encode_to_string(&registry.gather()).unwrap());
        // Only ours keeps a fraction's last zeros.
        let extra = ours.trim_end().strip_prefix(theirs.trim_end());
        prop_assert!(matches!(extra, Some("" | "0" | "00")) && ours.ends_with('\n'), "{ours} against {theirs}");
        let value = |text: &str| text.trim_end().rsplit(' ').next().unwrap().parse::<f64>();
        prop_assert_eq!(value(&ours), value(&theirs));
    }

    #[test]
    fn gzip_gives_back_the_text(scrapes in prop::collection::vec(prop::collection::vec(subject(), 0..40), 1..3)) {
        let mut gzip = Gzip::default();
        let mut bodies = Vec::new();
        for subjects in &scrapes {
            // This body is dropped, so the next is written over it.
            gzip.encode(&snapshot(subjects, 999));
            let snapshot = snapshot(subjects, 0);
            bodies.push((whole(gzip.encode(&snapshot)), text(&snapshot)));
        }
        // A body that a slow client still holds is never written over.
        for (body, text) in bodies {
            prop_assert_eq!(decompress(&body), text);
        }
    }

    #[test]
    fn gzip_follows_a_host_as_it_changes(
        subjects in prop_oneof![Just(16_u8), Just(32), 1..200_u8],
        families in prop::collection::vec(any::<u8>(), 1..8),
        edits in prop::collection::vec(any::<u8>(), 300),
    ) {
        invariants::gzip(&invariants::host_with_edits(subjects, &families, &edits), &own_metrics());
    }

    #[test]
    fn readers_that_take_turns_each_get_the_text(
        subjects in prop::collection::vec(subject(), 5..16),
        chunk in prop_oneof![0..400_usize, 0..4000_usize],
        plans in prop_oneof![0..30_000_usize, Just(1 << 20)],
        turns in prop::collection::vec(0..3_usize, 0..200),
    ) {
        let snapshot = snapshot(&subjects, 0);
        let sizes = Sizes { first_chunk: 0, chunk, plans, ..STREAMING };
        let chunks = streamed(Gzip::default().encode_in(sizes, &snapshot));
        let mut readers = vec![(chunks, Vec::new()); 3];
        for turn in turns {
            let (chunks, body) = &mut readers[turn];
            body.extend(chunks.next());
        }
        for (chunks, mut body) in readers {
            body.extend(chunks);
            prop_assert_eq!(decompress(&body.concat()), text(&snapshot));
        }
    }
}

#[test]
fn a_fraction_has_three_six_or_nine_digits() {
    for (nanoseconds, expected) in [
        (0, "0"),
        (2_000_000_000, "2"),
        (2_500_000_000, "2.500"),
        (10_000, "0.000010"),
        (1_000_000_100, "1.000000100"),
    ] {
        let text = text(&snapshot(&[("/".into(), vec![(0, 0, nanoseconds)])], 0));
        assert!(text.contains(&format!("}} {expected}\n")), "{text}");
    }
}

#[test]
fn gzip_copies_every_length_from_every_kind_of_distance() {
    let lengths = (0..600).chain(
        (9..16)
            .flat_map(|power| (1 << power) - 60..(1 << power) + 3)
            .step_by(3),
    );
    for length in lengths {
        let name: String = (0..length)
            .map(|index| char::from((index * 7 % 251) as u8))
            .collect();
        let subjects =
            ["x".repeat(length), name].map(|name| (name, vec![(0, 0, 1), (0, 1, 1), (1, 0, 1)]));
        let snapshot = snapshot(&subjects, 0);
        assert!(
            decompress(&whole(Gzip::default().encode(&snapshot))) == text(&snapshot),
            "length {length}"
        );
    }
}

/// Named as Kubernetes would.
fn pods(count: usize) -> Arc<Snapshot> {
    snapshot(&pod_samples(count), 0)
}

fn pod_samples(count: usize) -> Vec<Samples> {
    let id = |seed: usize| {
        format!(
            "{:032x}",
            (seed as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        )
    };
    (0..count)
        .map(|index| {
            let name = format!(
                "/kubepods.slice/pod{}.slice/cri-containerd-{}{}.scope",
                id(index / 3),
                id(index + count),
                id(index * index)
            );
            // Some families skip some cgroups.
            let samples = (0..4).filter(|family| family % 2 == 0 || index % 4 > 0);
            (
                name,
                samples
                    .map(|family| (family, family, index as u64 * 4096))
                    .collect(),
            )
        })
        .collect()
}

#[test]
fn only_the_lines_near_a_change_are_compressed_again() {
    // With 40 cgroups a line copies from the family before, and with 400 from its neighbours.
    for count in [40, 400] {
        let (mut subjects, mut gzip) = (pod_samples(count), Gzip::default());
        let mut compressed_lines = |subjects: &[Samples]| {
            let snapshot = snapshot(subjects, 0);
            assert!(decompress(&whole(gzip.encode(&snapshot))) == text(&snapshot));
            snapshot.series() - gzip.spliced_lines()
        };
        assert_eq!(compressed_lines(&subjects), count * 7 / 2);
        assert_eq!(compressed_lines(&subjects), 0);
        // The first rise makes each value odd, so that no fraction ends in zeros.
        let rises = [1, 2].map(|rise| {
            let samples = subjects[1..].iter_mut().flat_map(|(_, samples)| samples);
            samples.for_each(|sample| sample.2 += rise);
            compressed_lines(&subjects)
        });
        assert_eq!(rises[1], 0);
        // A value that grows wider moves the text that the next runs copy from.
        subjects[5].1[1].2 *= 10;
        let lines = compressed_lines(&subjects);
        assert!((16..=128).contains(&lines), "{lines} of {count}");
        assert_eq!(compressed_lines(&subjects), 0);
        subjects[count - 20].0.push('x');
        let lines = compressed_lines(&subjects);
        assert!((16..=160).contains(&lines), "{lines} of {count}");
        // Every later line has moved up by one.
        subjects.remove(10);
        let lines = compressed_lines(&subjects);
        assert!((16..=200).contains(&lines), "{lines} of {count}");
    }
}

/// One encoder gets `before`, `after`, and then `before` again.
fn assert_follows(case: &str, before: &Arc<Snapshot>, after: &Arc<Snapshot>) {
    let mut gzip = Gzip::default();
    for snapshot in [before, after, before] {
        let body = whole(gzip.encode(snapshot));
        assert!(decompress(&body) == text(snapshot), "{case}");
    }
}

/// Random edits seldom hit the bounds of a run, or cancel each other out.
#[test]
fn gzip_notices_changes_that_leave_a_run_looking_the_same() {
    type Edit = fn(&mut Vec<Samples>);
    let edits: [(&str, Edit); 8] = [
        ("the first run goes", |all| drop(all.drain(..16))),
        ("a later run goes", |all| drop(all.drain(16..32))),
        ("the last run is cut short", |all| all.truncate(60)),
        ("two cgroups change places", |all| all.swap(20, 21)),
        ("a name changes but not its length", |all| {
            all[20].0 = all[20].0.replace("scope", "slice");
        }),
        ("one value widens as another narrows", |all| {
            (all[17].1[1].2, all[30].1[1].2) = (100_000, 1000);
        }),
        ("a digit becomes a point", |all| {
            all[20].1[0].2 = 1_500_000_000
        }),
        ("a digit becomes a sign", |all| {
            all[20].1[2].2 = (-1000_i64).cast_unsigned();
        }),
    ];
    let mut before = pod_samples(64);
    for (_, samples) in &mut before {
        // Each is written as 10000.
        let time = pack_time(Duration::from_secs(10_000));
        *samples = vec![(0, 0, time), (1, 0, 10_000), (3, 0, 10_000)];
    }
    for (case, edit) in edits {
        let mut after = before.clone();
        edit(&mut after);
        assert_follows(case, &snapshot(&before, 0), &snapshot(&after, 0));
    }
}

#[test]
fn gzip_follows_a_run_of_more_than_64_kib() {
    let subjects = (0..16).map(|index| (format!("{index:5000}"), vec![(1, 0, 10)]));
    let subjects = Vec::from_iter(subjects);
    assert_follows("values", &snapshot(&subjects, 0), &snapshot(&subjects, 1));
}

#[test]
fn gzip_follows_a_scrape_that_only_gains_lines_of_our_own() {
    let mut longer = pods(20);
    Arc::get_mut(&mut longer).unwrap().own_metrics += "errors 1\n";
    assert_follows("own lines", &pods(20), &longer);
}

/// Han text does not suit the usual code, so its body has one of its own.
#[test]
fn gzip_takes_no_bits_from_a_body_in_another_code() {
    let han = (0..500).filter_map(|index| char::from_u32(0x4e00 + index * 7919 % 20_000));
    let mut subjects = [(han.collect(), vec![(1, 0, 10)])];
    let fitted = snapshot(&subjects, 0);
    // With lines that repeat it, the usual code will do.
    subjects[0].1.extend([(3, 0, 1); 4]);
    assert_follows("code", &fitted, &snapshot(&subjects, 0));
}

#[test]
fn a_body_stays_small_while_every_cgroup_is_replaced() {
    let (all, mut gzip) = (pod_samples(600), Gzip::default());
    for first in (0..300).step_by(6) {
        let snapshot = snapshot(&all[first..][..300], 0);
        let ours = whole(gzip.encode(&snapshot)).len();
        let afresh = whole(Gzip::default().encode(&snapshot)).len();
        assert!(ours * 10 <= afresh * 11, "{ours} bytes against {afresh}");
    }
}

#[test]
fn a_scrape_is_kept_only_if_there_is_room_for_it() {
    for (kept, holders) in [(1 << 20, 2), (1000, 1)] {
        let (snapshot, mut gzip) = (pods(40), Gzip::default());
        gzip.encode_in(Sizes { kept, ..STREAMING }, &snapshot);
        assert_eq!(Arc::strong_count(&snapshot), holders);
    }
}

#[test]
fn gzip_is_nearly_as_small_as_a_general_compressors() {
    // Few cgroups fit deflate's window, so that a family can be copied from the one before.
    for snapshot in [pods(40), pods(1000)] {
        let mut general = Vec::new();
        flate2::read::GzEncoder::new(text(&snapshot).as_bytes(), flate2::Compression::default())
            .read_to_end(&mut general)
            .unwrap();
        let without_plans = Sizes {
            plans: 0,
            ..STREAMING
        };
        for ours in [
            Gzip::default().encode(&snapshot),
            Gzip::default().encode_in(STREAMING, &snapshot),
            Gzip::default().encode_in(without_plans, &snapshot),
        ] {
            let ours = body(ours);
            assert_eq!(decompress(&ours), text(&snapshot));
            assert!(
                ours.len() * 10 <= general.len() * 16,
                "{} bytes against {}",
                ours.len(),
                general.len()
            );
        }
    }
}

#[test]
fn a_stream_takes_no_more_than_it_declares_however_many_read_it() {
    let snapshot = pods(4000);
    let sizes = Sizes {
        plans: 256 << 10,
        ..STREAMING
    };
    let (mut declared, mut sent, mut stalled) = (0, 0, Vec::new());
    let memory = allocation_counter::measure(|| {
        let chunks = streamed(Gzip::default().encode_in(sizes, &snapshot));
        declared = chunks.shared_bytes();
        stalled = vec![chunks.clone(); 8];
        for reader in &mut stalled {
            reader.nth(1).unwrap();
        }
        sent = chunks.map(|chunk| chunk.len()).sum();
    });
    assert!(declared < 1 << 20 && sent > declared, "{declared} {sent}");
    assert!(memory.bytes_current as usize <= declared, "{memory:?}");
    // A buffer is there twice while it grows.
    assert!(memory.bytes_max as usize <= 2 * declared, "{memory:?}");
}

#[test]
fn gzip_is_smaller_than_the_text_in_any_script() {
    let scripts: [&[(char, char)]; 6] = [
        &[('\u{4e00}', '\u{9fff}')],
        &[('А', 'я')],
        &[('\u{1f300}', '\u{1f64f}')],
        &[('\0', '\x7f')],
        &[('A', 'Z')],
        // About as often every byte that UTF-8 has.
        &[
            ('\0', '\x1f'),
            (' ', '?'),
            ('@', '_'),
            ('`', '\x7f'),
            ('\u{80}', '\u{7ff}'),
            ('\u{e000}', '\u{10ffff}'),
        ],
    ];
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for script in scripts {
        for (count, length) in [(1, 200), (1, 2000), (2, 20_000), (60, 500)] {
            let mut character = |_| {
                let (first, last) = script[random.random_range(0..script.len())];
                random.random_range(first..=last)
            };
            let subjects: Vec<Samples> = (0..count)
                .map(|_| ((0..length).map(&mut character).collect(), vec![(0, 0, 1)]))
                .collect();
            let mut snapshot = snapshot(&subjects, 0);
            Arc::get_mut(&mut snapshot).unwrap().own_metrics = own_metrics();
            let text = text(&snapshot);
            for ours in [
                Gzip::default().encode(&snapshot),
                Gzip::default().encode_in(STREAMING, &snapshot),
            ] {
                let ours = body(ours);
                assert!(decompress(&ours) == text);
                assert!(
                    ours.len() < text.len(),
                    "{} bytes for {} of {script:?}",
                    ours.len(),
                    text.len()
                );
            }
        }
    }
}
