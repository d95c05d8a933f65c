//! `rate_limit`. The intervals are hours, so that no token comes back during a test.

use super::{Site, status_as, users};
use crate::support::{Exporter, REFUSED, command, eventually};

fn limit(interval: &str, burst: u32) -> String {
    format!("rate_limit:\n  interval: {interval}\n  burst: {burst}\n")
}

fn statuses<const N: usize>(exporter: &Exporter) -> [u16; N] {
    [(); N].map(|()| exporter.get("/metrics").status)
}

#[test]
fn requests_beyond_the_burst_are_refused_and_probes_are_not() {
    let site = Site::new();
    let exporter = site.start(&limit("1h", 2));
    let address = format!("--web.listen-address={}", exporter.address());
    let probe = || {
        assert_eq!(exporter.get("/healthz").status, 200);
        assert!(
            command(&["--healthcheck", &address])
                .status()
                .unwrap()
                .success()
        );
    };
    probe();
    assert_eq!(statuses(&exporter), [200, 200, 429]);
    probe();
    let refused = exporter.get("/");
    let wait: u32 = refused.header("retry-after").unwrap().parse().unwrap();
    assert!(refused.status == 429 && (3000..=3600).contains(&wait));
}

#[test]
fn refusals_are_counted_and_tokens_come_back() {
    let site = Site::new();
    let exporter = site.start("");
    site.write("web.yml", &limit("1ms", 0));
    assert_eq!(statuses(&exporter), [429; 3]);
    site.write("web.yml", &limit("1ms", 1));
    let reason = [("reason", "rate_limit")];
    assert_eq!(exporter.scrape().value(REFUSED, &reason), Some(3.0));
    eventually("a token is back", || statuses(&exporter) == [200]);
}

#[test]
fn guesses_of_passwords_count() {
    let site = Site::new();
    let exporter = site.start(&(limit("1h", 2) + &users("a", 4)));
    let attempts = ["ann:a", "ann:b", "ann:c", "ann:a"];
    assert_eq!(
        attempts.map(|it| status_as(&exporter, it)),
        [200, 401, 429, 429]
    );
}

#[test]
fn an_interval_of_0_is_no_limit() {
    let site = Site::new();
    for zero in ["0", "0s", "'0'"] {
        assert_eq!(statuses(&site.start(&limit(zero, 0))), [200; 3]);
    }
}

#[test]
fn a_reload_can_tighten_the_limit_but_neither_refills_nor_loosens_it() {
    let site = Site::new();
    let exporter = site.start(&limit("1h", 9));
    assert_eq!(statuses(&exporter), [200]);
    // As while the file is being written.
    site.write("web.yml", "rate_limit:\n  interval: 1h\n");
    assert_eq!(statuses(&exporter), [429]);
    site.write("web.yml", &limit("1h", 2));
    assert_eq!(statuses(&exporter), [200, 200, 429]);

    for config in [
        limit("1h", 2),
        limit("1h", 9),
        limit("1ns", 2),
        String::new(),
    ] {
        site.write("web.yml", &config);
        assert_eq!(statuses(&exporter), [429], "{config}");
    }
    exporter.wait_for_log("loosening it needs a restart");
    exporter.wait_for_log("degraded (web_config)");
}
