//! A strict reader of Prometheus's text format.

use std::collections::{BTreeMap, BTreeSet, HashSet};

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    /// Unescaped. Empty values are left out, as Prometheus does.
    pub labels: BTreeMap<String, String>,
    pub value: f64,
    pub timestamp: Option<i64>,
}

impl Sample {
    /// Empty if there is no such label.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

#[derive(Clone, Debug)]
pub struct Scrape {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Scrape {
    /// Panics on malformed text, a repeated series, or a family that is split or has no type.
    pub fn parse(text: &str) -> Self {
        assert!(text.ends_with('\n'), "the last line is cut off");
        let (mut families, mut series) = (HashSet::new(), HashSet::new());
        let mut family = ("", "");
        let mut samples = Vec::new();
        for line in text
            .split_terminator('\n')
            .filter(|line| !line.starts_with("# HELP "))
        {
            if let Some(declaration) = line.strip_prefix("# TYPE ") {
                family = declaration.split_once(' ').unwrap();
                assert!(families.insert(family.0), "repeated family: {line}");
                continue;
            }
            let sample = parse_sample(line).unwrap_or_else(|| panic!("malformed: {line:?}"));
            let belongs = matches!(
                (sample.name.strip_prefix(family.0), family.1),
                (Some(""), "counter" | "gauge")
                    | (Some("_bucket" | "_sum" | "_count"), "histogram")
            );
            assert!(belongs, "outside its family: {line}");
            let is_new = series.insert((sample.name.clone(), sample.labels.clone()));
            assert!(is_new, "repeated series: {line}");
            samples.push(sample);
        }
        Self {
            text: text.into(),
            samples,
        }
    }

    /// The samples of `name` that have these labels, among others.
    pub fn select(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let has_labels = |it: &&Sample| labels.iter().all(|(name, value)| it.label(name) == *value);
        self.samples
            .iter()
            .filter(|it| it.name == name)
            .filter(has_labels)
            .collect()
    }

    /// The value of the one such sample, if there is one. Panics if there are several.
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let found = self.select(name, labels);
        assert!(found.len() <= 1, "several samples match: {found:?}");
        found.first().map(|sample| sample.value)
    }

    /// Without the exporter's own.
    pub fn of_host(&self) -> impl Iterator<Item = &Sample> {
        let is_own = |it: &Sample| {
            ["cgstat_exporter_", "process_"]
                .iter()
                .any(|own| it.name.starts_with(own))
        };
        self.samples.iter().filter(move |it| !is_own(it))
    }

    /// The wanted samples of the host, for comparing two exporters. A value that follows the clock,
    /// or the disk that the tests run on, is left out.
    pub fn steady(&self, is_wanted: impl Fn(&Sample) -> bool) -> BTreeSet<String> {
        let moves = |it: &Sample| {
            let endings = ["_last_seen", "_age_seconds", "_exited_time_seconds"];
            let of_disks = [
                "container_fs_usage_bytes",
                "container_fs_limit_bytes",
                "container_fs_inodes",
            ];
            endings.iter().any(|ending| it.name.ends_with(ending))
                || it.label("id") == "/" && of_disks.iter().any(|start| it.name.starts_with(start))
        };
        let line = |it: &Sample| {
            format!(
                "{} {:?} {:?}",
                it.name,
                it.labels,
                (!moves(it)).then_some(it.value)
            )
        };
        self.of_host()
            .filter(|it| is_wanted(it))
            .map(line)
            .collect()
    }

    /// The kinds of error that the exporter has counted, and how often.
    pub fn errors(&self) -> Vec<(&str, f64)> {
        let counts = self.select("cgstat_exporter_errors_total", &[]);
        assert!(!counts.is_empty(), "the exporter's own metrics are missing");
        let counted = counts.into_iter().filter(|it| it.value > 0.0);
        counted.map(|it| (it.label("kind"), it.value)).collect()
    }

    /// Every `id` on a `container_*` series.
    pub fn ids(&self) -> BTreeSet<&str> {
        let samples = self
            .samples
            .iter()
            .filter(|it| it.name.starts_with("container_"));
        samples
            .map(|it| it.label("id"))
            .filter(|id| !id.is_empty())
            .collect()
    }
}

fn parse_sample(line: &str) -> Option<Sample> {
    let (name, mut rest) = line.split_at(line.find(['{', ' '])?);
    let mut labels = BTreeMap::new();
    if rest.starts_with('{') {
        while rest.starts_with(if labels.is_empty() { '{' } else { ',' }) {
            let (label, quoted) = rest[1..].split_once("=\"")?;
            let value;
            (value, rest) = unescape(quoted)?;
            if !is_name(label) || labels.insert(label.to_owned(), value).is_some() {
                return None;
            }
        }
        rest = rest.strip_prefix('}')?;
    }
    labels.retain(|_, value| !value.is_empty());
    let (value, timestamp) = match rest.strip_prefix(' ')?.split_once(' ') {
        Some((value, timestamp)) => (value, Some(timestamp.parse().ok()?)),
        None => (&rest[1..], None),
    };
    is_name(name).then_some(Sample {
        name: name.into(),
        labels,
        value: value.parse().ok()?,
        timestamp,
    })
}

/// The value up to its closing quote, and what follows that.
fn unescape(quoted: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = quoted.chars();
    loop {
        value.push(match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => match characters.next()? {
                'n' => '\n',
                escaped @ ('\\' | '"') => escaped,
                _ => return None,
            },
            other => other,
        });
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[test]
fn faulty_scrapes_are_rejected() {
    let parse =
        |lines| std::panic::catch_unwind(|| Scrape::parse(&format!("# TYPE a gauge\n{lines}")));
    let scrape = parse("a{id=\"\\\"\\n\",b=\"\"} 1.5 7\na 2\n").unwrap();
    assert_eq!(scrape.value("a", &[("id", "\"\n")]), Some(1.5));
    for faulty in [
        "a 1",
        "a 1\na{b=\"\"} 2\n",
        "b 1\n",
        "a 1\n# TYPE a gauge\n",
        "a{b=\"\\x\"} 1\n",
        "a{b=\"1\",b=\"2\"} 1\n",
        "a{b.c=\"1\"} 1\n",
        "a one\n",
    ] {
        assert!(parse(faulty).is_err(), "{faulty:?}");
    }
}
