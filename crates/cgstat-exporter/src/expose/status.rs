//! Answers "is it working?", in the log at start-up and on the page at `/`.

use std::sync::Arc;

use crate::metrics::{Collector, Family, Snapshot, Standing, Subject, Summary};
use crate::model::RuntimeStatus;

pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const STYLE: &str = include_str!("status.css");
const TOP_ROWS: usize = 10;
/// A longer name or path is cut, since each client has a page of its own in memory.
const MAX_NAME_CHARS: usize = 256;

pub fn log(snapshot: &Snapshot) {
    let summary = &snapshot.summary;
    log::info!("collectors: {}", collectors(snapshot, true));
    for runtime in &summary.runtimes {
        log::info!("{}: {}", runtime.name, naming(runtime));
    }
    let (found, cost) = (found(summary), cost(snapshot));
    log::info!(
        "{NAME} {VERSION} found {found} (cgroup {}); {cost}",
        summary.mode
    );
}

pub fn page(snapshot: &Snapshot, metrics_path: &str, health_path: &str) -> String {
    let summary = &snapshot.summary;
    let missing = missing(summary);
    let facts = [
        ("Cgroup mode", summary.mode.into()),
        ("Found", found(summary)),
        ("Runtimes", runtimes(summary)),
        ("Last scrape", cost(snapshot)),
        ("Collectors on", collectors(snapshot, true)),
        ("Collectors off", collectors(snapshot, false)),
    ];
    let facts = facts.map(|(name, fact)| format!("<dt>{name}</dt><dd>{}</dd>\n", escape(&fact)));
    let facts = facts.concat();
    let cpu = top(snapshot, Family::CpuUsage, |seconds| {
        format!("{seconds:.2} s")
    });
    let memory = top(snapshot, Family::MemoryWorkingSet, binary_size);
    let (metrics, health) = (escape(metrics_path), escape(health_path));
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{NAME}</title>
<style>{STYLE}</style>
<header>
<h1>{NAME} <small>{VERSION}</small></h1>
<nav><a href="{metrics}">Metrics</a> <a href="{health}">Health</a></nav>
</header>
{missing}<dl>
{facts}</dl>
<main>
<section><h2>Most CPU time <small>in total since the cgroup was created</small></h2>
{cpu}</section>
<section><h2>Most memory <small>working set now</small></h2>
{memory}</section>
</main>
<footer>The lists hold workloads, and cgroups outside them that have no children.</footer>
</html>
"#
    )
}

/// A row for each thing that the scrape lacks.
fn missing(summary: &Summary) -> String {
    let row = |(topic, message): &(&str, Arc<str>)| {
        let message = escape(message);
        format!("<p class=\"problem\"><b>Missing {topic}:</b> {message}</p>\n")
    };
    summary.missing.iter().map(row).collect()
}

fn found(summary: &Summary) -> String {
    let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    format!(
        "{} and {}",
        count(summary.cgroups, "cgroup"),
        count(summary.containers, "container")
    )
}

fn cost(snapshot: &Snapshot) -> String {
    let Summary {
        duration, cpu_time, ..
    } = snapshot.summary;
    format!(
        "{} series read in {duration:.1?}, with {cpu_time:.1?} of CPU",
        snapshot.series()
    )
}

fn naming(runtime: &RuntimeStatus) -> String {
    format!(
        "{} of {} containers named",
        runtime.named,
        runtime.named + runtime.unnamed
    )
}

fn runtimes(summary: &Summary) -> String {
    let describe = |runtime: &RuntimeStatus| format!("{} ({})", runtime.name, naming(runtime));
    list(summary.runtimes.iter().map(describe))
}

fn collectors(snapshot: &Snapshot, on: bool) -> String {
    let chosen = Collector::ALL
        .iter()
        .filter(|&&it| snapshot.collectors().has(it) == on);
    list(chosen.map(|collector| collector.name().into()))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items
        .reduce(|list, item| list + ", " + &item)
        .unwrap_or_else(|| "none".into())
}

/// Whether a subject can be ranked without counting anything twice.
fn is_ranked(snapshot: &Snapshot, index: usize) -> bool {
    let subjects = snapshot.subjects();
    // Cgroups are in depth-first order, so if one has children the first of them comes next.
    let is_child = |next: &Subject| {
        let parent = subjects[index].path();
        let below = next.path().strip_prefix(parent);
        below.is_some_and(|below| parent == b"/" || below.starts_with(b"/"))
    };
    match snapshot.standings()[index..] {
        [Standing::Head, ..] => true,
        [Standing::Outside, Standing::Head | Standing::Outside, ..] => {
            !is_child(&subjects[index + 1])
        }
        [Standing::Outside, ..] => true,
        _ => false,
    }
}

/// The highest totals, with their subjects' indices.
fn highest(snapshot: &Snapshot, family: Family) -> Vec<(usize, f64)> {
    let mut rows: Vec<(usize, f64)> = Vec::new();
    let mut values = snapshot.values(family).peekable();
    while let Some((index, mut total)) = values.next() {
        // CPU time can come as a sample for each processor.
        while let Some((_, value)) = values.next_if(|&(next, _)| next == index) {
            total += value;
        }
        let rank = rows.partition_point(|&(_, higher)| higher >= total);
        if rank < TOP_ROWS && is_ranked(snapshot, index) {
            rows.insert(rank, (index, total));
            rows.truncate(TOP_ROWS);
        }
    }
    rows
}

fn top(snapshot: &Snapshot, family: Family, show: fn(f64) -> String) -> String {
    let row = |&(index, value): &(usize, f64)| {
        let subject = &snapshot.subjects()[index];
        let (path, title) = (String::from_utf8_lossy(subject.path()), title(subject));
        let (path, title, value) = (escape(&cut(&path)), escape(&cut(&title)), show(value));
        format!("<tr><td title=\"{path}\">{title}</td><td>{value}</td></tr>\n")
    };
    match highest(snapshot, family)
        .iter()
        .map(row)
        .collect::<String>()
    {
        rows if rows.is_empty() => "<p>Not collected.</p>\n".into(),
        rows => format!("<table>\n{rows}</table>\n"),
    }
}

/// What a person would call the cgroup. Different users' workloads can have the same name.
fn title(subject: &Subject) -> String {
    let identity = subject.identity();
    let title = match (identity.title(), &identity.owner) {
        (title, _) if title.is_empty() => subject.path().into(),
        (title, Some(user)) if !user.name.is_empty() => {
            [&title[..], b" (", &user.name, b")"].concat()
        }
        (title, _) => title,
    };
    String::from_utf8_lossy(&title).into()
}

fn cut(name: &str) -> String {
    match name.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.into(),
    }
}

fn binary_size(bytes: f64) -> String {
    let units = [("GiB", 30), ("MiB", 20), ("KiB", 10)];
    let sizes = units.map(|(unit, power)| (unit, bytes / 2_f64.powi(power)));
    match sizes.into_iter().find(|(_, size)| *size >= 1.0) {
        Some((unit, size)) => format!("{size:.1} {unit}"),
        None => format!("{bytes} B"),
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Collectors;
    use crate::model::{Identity, Role, Unit};

    fn render(snapshot: &Snapshot) -> String {
        page(snapshot, "/metrics", "/healthz")
    }

    #[test]
    fn ranks_workloads_and_leaves_and_keeps_names_as_text() {
        let mut snapshot = Snapshot::new(Collectors::default());
        let unit = Role::Unit(Unit {
            kind: "service",
            name: b"<script>\"&"[..].into(),
            slice: Default::default(),
        });
        for (path, role, standing, seconds_per_cpu) in [
            ("/", Role::Plain, Standing::Outside, 50),
            ("/a", Role::Plain, Standing::Outside, 40),
            ("/a/web", unit, Standing::Head, 3),
            ("/a/web/init", Role::Plain, Standing::Inner, 2),
            ("/a/job", Role::Plain, Standing::Outside, 7),
        ] {
            let identity = Identity {
                role,
                ..Identity::default()
            }
            .into();
            snapshot.begin_as(&Subject::of_cgroup(path.as_bytes(), &identity), standing);
            snapshot.put(Family::CpuUsage, seconds_per_cpu * 1_000_000_000);
            snapshot.put(Family::CpuUsage, seconds_per_cpu * 1_000_000_000);
        }
        let page = render(&snapshot);
        assert_eq!(
            page.lines()
                .filter(|line| line.starts_with("<tr>"))
                .collect::<Vec<_>>(),
            [
                r#"<tr><td title="/a/job">/a/job</td><td>14.00 s</td></tr>"#,
                r#"<tr><td title="/a/web">&#60;script&#62;&#34;&#38;</td><td>6.00 s</td></tr>"#,
            ]
        );
    }

    #[test]
    fn takes_little_memory_however_many_cgroups_and_however_long_their_names() {
        let mut snapshot = Snapshot::new(Collectors::default());
        for index in 0..50_000 {
            // Every value once, in no order.
            let value = index * 7919 % 50_000;
            let tail = "\"".repeat(if value < 49_990 { 0 } else { 16_000 });
            let path = format!("/{value}/{tail}");
            let subject = Subject::of_cgroup(path.as_bytes(), &Default::default());
            snapshot.begin_as(&subject, Standing::Head);
            snapshot.put(Family::CpuUsage, value);
            snapshot.put(Family::MemoryWorkingSet, value);
        }
        let mut page = String::new();
        let memory = allocation_counter::measure(|| page = render(&snapshot));
        assert!(page.len() < 64 << 10, "{} bytes", page.len());
        assert!(memory.bytes_max < 256 << 10, "{memory:?}");
        let ranked: Vec<u64> = (page.split("<td title=\"/").skip(1))
            .map(|row| row[..5].parse().unwrap())
            .collect();
        assert_eq!(ranked, Vec::from_iter((49_990..50_000).rev()).repeat(2));
    }

    #[test]
    fn says_what_is_wrong() {
        let mut snapshot = Snapshot::new(Collectors::default());
        assert!(!render(&snapshot).contains("class=\"problem\""));
        snapshot.summary.missing = vec![
            ("names", "mount <root>".into()),
            ("health", "no answer".into()),
        ];
        let page = render(&snapshot);
        assert_eq!(
            Vec::from_iter(page.lines().filter(|line| line.contains("\"problem\""))),
            [
                r#"<p class="problem"><b>Missing names:</b> mount &#60;root&#62;</p>"#,
                r#"<p class="problem"><b>Missing health:</b> no answer</p>"#,
            ]
        );
    }
}
