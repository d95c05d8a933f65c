//! Keeps the metric reference current, and the released names in place.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use super::{Collector, Family};
use crate::telemetry::Telemetry;

const START: &str =
    "<!-- The rest is generated: UPDATE_EXPECTED=1 cargo test -p cgstat-exporter -->\n";

struct Row {
    section: String,
    name: String,
    kind: String,
    labels: Vec<String>,
    help: String,
}

fn in_repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

fn rows() -> Vec<Row> {
    let section = |collector: Option<Collector>| match collector {
        Some(collector) => format!(
            "`{}`{}",
            collector.name(),
            if collector.is_on_by_default() {
                ""
            } else {
                " (off by default)"
            }
        ),
        None => "`filesystem` and `disk`, and the scrape's status".into(),
    };
    let about_host = Family::ALL
        .iter()
        .map(|family| family.definition())
        .map(|family| Row {
            section: section(family.collector),
            name: family.name.into(),
            kind: family.kind.name().into(),
            labels: family.labels.iter().map(|&label| label.into()).collect(),
            help: family.help.into(),
        });
    let telemetry = Telemetry::new().unwrap();
    // A family with labels is gathered only once it has a series.
    telemetry.cgroups_omitted.with_label_values(&["any"]);
    telemetry.requests_refused.with_label_values(&["any"]);
    // Which of the standard process metrics exist depends on the kernel.
    let own = telemetry
        .gather()
        .into_iter()
        .filter(|family| !family.name().starts_with("process_"));
    let about_itself = own.map(|family| Row {
        section: "The exporter itself".into(),
        name: family.name().into(),
        kind: format!("{:?}", family.get_field_type()).to_lowercase(),
        labels: family.get_metric()[0]
            .get_label()
            .iter()
            .map(|pair| pair.name().into())
            .collect(),
        help: family.help().into(),
    });
    about_host.chain(about_itself).collect()
}

#[test]
fn the_reference_is_current() {
    let path = in_repository("docs/metrics.md");
    let current = fs::read_to_string(&path).unwrap();
    let mut expected = format!("{}{START}", current.split_once(START).unwrap().0);
    for section in rows().chunk_by(|a, b| a.section == b.section) {
        write!(
            expected,
            "\n### {}\n\n| Family | Type | Labels | Meaning |\n|---|---|---|---|\n",
            section[0].section
        )
        .unwrap();
        for Row {
            name,
            kind,
            labels,
            help,
            ..
        } in section
        {
            let labels: Vec<_> = labels.iter().map(|label| format!("`{label}`")).collect();
            writeln!(
                expected,
                "| `{name}` | {kind} | {} | {help} |",
                labels.join(", ")
            )
            .unwrap();
        }
    }
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        fs::write(path, expected).unwrap();
    } else {
        assert!(
            current == expected,
            "docs/metrics.md is out of date: {START}"
        );
    }
}

/// The list is kept by hand, so that regenerating files cannot hide a break. Lines are only added.
#[test]
fn every_family_and_label_is_pinned() {
    let lines = |row: Row| {
        let labels = row
            .labels
            .into_iter()
            .map(|label| format!("{} {label}", row.name));
        labels
            .chain([format!("{} {}", row.name, row.kind)])
            .collect::<Vec<_>>()
    };
    let actual: BTreeSet<_> = rows().into_iter().flat_map(lines).collect();
    let pinned: BTreeSet<_> = include_str!("../../tests/released-metrics.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(|line| {
            let (name, rest) = line.split_once(' ').unwrap();
            rest.split(' ').map(move |word| format!("{name} {word}"))
        })
        .collect();
    assert_eq!(
        Vec::from_iter(pinned.difference(&actual)),
        [""; 0],
        "released, but gone"
    );
    assert_eq!(
        Vec::from_iter(actual.difference(&pinned)),
        [""; 0],
        "new, and not pinned yet"
    );
}

#[test]
fn the_migration_page_has_every_family_of_cadvisors() {
    let page = fs::read_to_string(in_repository("docs/migration.md")).unwrap();
    let mut names: BTreeSet<_> = Family::ALL
        .iter()
        .map(|family| family.definition().name.to_owned())
        .filter(|name| !name.starts_with("cgstat_"))
        .collect();
    for capture in ["v2-linux-6.12", "hybrid-linux-6.1", "docker-v2"] {
        let samples = fs::read_to_string(in_repository(&format!(
            "tests/fixtures/{capture}/cadvisor.prom"
        )))
        .unwrap();
        names.extend(
            samples
                .lines()
                .map(|line| line.split(['{', ' ']).next().unwrap().to_owned()),
        );
    }
    names.retain(|name| {
        !name.starts_with("go_")
            && !name.starts_with("process_")
            && !page.contains(&format!("`{}`", name.trim_start_matches("container_")))
    });
    assert!(names.is_empty(), "{names:?}");
}
