//! The text against the `prometheus` crate's, and gzip against an ordinary decompressor.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use prometheus::{CounterVec, Opts, Registry, TextEncoder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Gzip, TextChunks};
use crate::metrics::{Collectors, Family, Labels, pack_time, push_label};
use crate::snapshot::Snapshot;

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
type Subject = (String, Vec<(usize, usize, u64)>);

fn subject() -> impl Strategy<Value = Subject> {
    let name = prop_oneof![
        1 => Just(String::new()),
        20 => "/(kubepods/|system.slice/)?[0-9a-f]{0,64}(.scope)?",
        4 => "[ab\"\\\\é]{0,600}",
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

fn snapshot(subjects: &[Subject], offset: u64) -> Arc<Snapshot> {
    let mut snapshot = Snapshot::new(Collectors::default());
    let details = ["", "x", "/dev/sda", &"long".repeat(100)]
        .map(|device| snapshot.detail(&[("device", device.as_bytes())]));
    for (name, samples) in subjects {
        let mut labels = String::new();
        push_label(&mut labels, "id", name);
        snapshot.begin(&Labels::new(&labels));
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
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn text_equals_the_prometheus_crates(id in "/(?s:[^\u{fffd}]){0,20}", nanoseconds in 0..1_000_000_000_000_000_u64) {
        let definition = Family::CpuUsage.definition();
        let oracle = CounterVec::new(Opts::new(definition.name, definition.help), &["cpu", "id"]).unwrap();
        oracle.with_label_values(&["total", &id]).inc_by(nanoseconds as f64 / 1e9);
        let registry = Registry::new();
        registry.register(Box::new(oracle)).unwrap();

        // The crate sorts labels, so here the subject is the one that comes first.
        let mut snapshot = Snapshot::new(Collectors::default());
        snapshot.begin(&Labels::new("cpu=\"total\""));
        let detail = snapshot.detail(&[("id", id.as_bytes())]);
        snapshot.put_with(Family::CpuUsage, detail, pack_time(Duration::from_nanos(nanoseconds)));
        prop_assert_eq!(text(&Arc::new(snapshot)), TextEncoder.encode_to_string(&registry.gather()).unwrap());
    }

    #[test]
    fn gzip_gives_back_the_text(scrapes in prop::collection::vec(prop::collection::vec(subject(), 0..80), 1..3)) {
        let mut gzip = Gzip::default();
        let mut bodies = Vec::new();
        for subjects in &scrapes {
            // The same subjects again, with other values, reuse what was worked out for them.
            for offset in [0, 999] {
                let snapshot = snapshot(subjects, offset);
                bodies.push((gzip.encode(&snapshot), text(&snapshot)));
                prop_assert_eq!(decompress(&gzip.encode(&snapshot)), text(&snapshot));
            }
        }
        // A body that a slow client still holds is never written over.
        for (body, text) in bodies {
            prop_assert_eq!(decompress(&body), text);
        }
    }
}
