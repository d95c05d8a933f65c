//! The text against the `prometheus` crate's, and gzip against an ordinary decompressor.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use prometheus::{CounterVec, Opts, Registry, TextEncoder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Gzip, TextChunks};
use crate::metrics::Snapshot;
use crate::metrics::{Collectors, Family, Subject, pack_time};

fn text(snapshot: &Arc<Snapshot>) -> String {
    String::from_utf8(TextChunks::new(snapshot.clone()).flatten().collect()).unwrap()
}

fn decompress(body: &[u8]) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(body)
        .read_to_string(&mut text)
        .unwrap();
    text
}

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
        prop_assert_eq!(text(&Arc::new(snapshot)), TextEncoder.encode_to_string(&registry.gather()).unwrap());
    }

    #[test]
    fn gzip_gives_back_the_text(scrapes in prop::collection::vec(prop::collection::vec(subject(), 0..40), 1..3)) {
        let mut gzip = Gzip::default();
        let mut bodies = Vec::new();
        for subjects in &scrapes {
            // This body is dropped, so the next is written over it.
            gzip.encode(&snapshot(subjects, 999));
            let snapshot = snapshot(subjects, 0);
            bodies.push((gzip.encode(&snapshot), text(&snapshot)));
        }
        // A body that a slow client still holds is never written over.
        for (body, text) in bodies {
            prop_assert_eq!(decompress(&body), text);
        }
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
            decompress(&Gzip::default().encode(&snapshot)) == text(&snapshot),
            "length {length}"
        );
    }
}

#[test]
fn gzip_is_nearly_as_small_as_a_general_compressors() {
    let id = |seed: usize| {
        format!(
            "{:032x}",
            (seed as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        )
    };
    // Few cgroups fit deflate's window, so that a family can be copied from the one before.
    for count in [40, 1000] {
        let subjects: Vec<Samples> = (0..count)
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
            .collect();
        let snapshot = snapshot(&subjects, 0);
        let mut general = Vec::new();
        flate2::read::GzEncoder::new(text(&snapshot).as_bytes(), flate2::Compression::default())
            .read_to_end(&mut general)
            .unwrap();
        let ours = Gzip::default().encode(&snapshot);
        assert_eq!(decompress(&ours), text(&snapshot));
        assert!(
            ours.len() * 10 <= general.len() * 16,
            "{} bytes against {}",
            ours.len(),
            general.len()
        );
    }
}
