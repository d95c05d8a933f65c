//! Reads what a scraper asks for.

use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::ACCEPT_ENCODING;

use crate::engine::flight::DEFAULT_DEADLINE;

const SCRAPE_TIMEOUT: &str = "x-prometheus-scrape-timeout-seconds";
const MAX_TIMEOUT_SECONDS: f64 = 120.0;
/// The most that is kept back, so that the reason for a failure arrives before the scraper leaves.
const MAX_MARGIN: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Gzip,
    Identity,
}

/// How long a request may wait for its collection.
pub fn deadline(headers: &HeaderMap) -> Duration {
    let timeout = headers
        .get(SCRAPE_TIMEOUT)
        .and_then(|value| value.to_str().ok()?.parse::<f64>().ok())
        .filter(|seconds| *seconds > 0.0)
        .map(|seconds| Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS)));
    timeout.map_or(DEFAULT_DEADLINE, |timeout| {
        timeout - MAX_MARGIN.min(timeout / 10)
    })
}

/// Follows RFC 9110, section 12.5.3. `None` if the client rules out both encodings.
pub fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let weight = |names: &[&str]| {
        let lines = headers.get_all(ACCEPT_ENCODING).iter();
        let items = lines.flat_map(|line| line.to_str().unwrap_or_default().split(','));
        items
            .filter_map(weighted)
            .find(|(coding, _)| names.iter().any(|name| coding.eq_ignore_ascii_case(name)))
            .map(|(_, weight)| weight)
    };
    let any = weight(&["*"]);
    let gzip = weight(&["gzip", "x-gzip"]).or(any).unwrap_or(0.0);
    match weight(&["identity"]).or(any) {
        identity if gzip > 0.0 && gzip >= identity.unwrap_or(0.0) => Some(Encoding::Gzip),
        Some(0.0) => None,
        _ => Some(Encoding::Identity),
    }
}

/// Splits `gzip;q=0.5`. `None` if the weight is malformed.
fn weighted(item: &str) -> Option<(&str, f32)> {
    let (coding, parameter) = item.split_once(';').unwrap_or((item, "q=1"));
    let (name, weight) = parameter.split_once('=')?;
    let weight = weight.trim().parse().ok()?;
    (name.trim().eq_ignore_ascii_case("q") && (0.0..=1.0).contains(&weight))
        .then_some((coding.trim(), weight))
}

#[cfg(test)]
mod tests {
    use super::Encoding::*;
    use super::*;

    fn headers(name: &'static str, lines: &str) -> HeaderMap {
        let header = |line: &str| (name.parse().unwrap(), line.parse().unwrap());
        lines.lines().map(header).collect()
    }

    #[test]
    fn weights_choose_the_encoding() {
        for (accepted, expected) in [
            ("", Some(Identity)),
            (" ", Some(Identity)),
            ("gzip", Some(Gzip)),
            ("zstd, GZip ; Q=0.001", Some(Gzip)),
            ("br\nx-gzip", Some(Gzip)),
            ("*", Some(Gzip)),
            ("identity;q=0.5, *;q=0.6", Some(Gzip)),
            ("br, notgzip", Some(Identity)),
            ("gzip;q=0.000", Some(Identity)),
            ("*, gzip;q=0", Some(Identity)),
            ("gzip;q=0.5, identity", Some(Identity)),
            ("gzip;q=NaN, gzip;q=2, gzip;", Some(Identity)),
            ("*;q=0, identity", Some(Identity)),
            ("br, identity;q=0", None),
            ("*;q=0", None),
        ] {
            let chosen = encoding(&headers("accept-encoding", accepted));
            assert_eq!(chosen, expected, "{accepted:?}");
        }
    }

    #[test]
    fn the_deadline_comes_just_before_the_scraper_leaves() {
        let millis = |timeout| deadline(&headers(SCRAPE_TIMEOUT, timeout)).as_millis();
        assert_eq!(
            ["10", "0.5", "1e300", "inf"].map(millis),
            [9500, 450, 119_500, 119_500]
        );
        assert_eq!(["", "0", "-1", "NaN", "5s"].map(millis), [10_000; 5]);
    }
}
