//! Answers "is it working?", in the log at start-up and on the page at `/`.

use std::collections::HashSet;

use crate::identity::RuntimeStatus;
use crate::metrics::{Collector, Family, Labels};
use crate::metrics::{Snapshot, Summary};

pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const STYLE: &str = include_str!("status.css");
const TOP_ROWS: usize = 10;
const NAMESPACED: &str = "only this container's own cgroups are visible; \
    mount the host's /sys/fs/cgroup, or run in the host's cgroup namespace";

pub fn log(snapshot: &Snapshot) {
    let summary = &snapshot.summary;
    log::info!("collectors: {}", collectors(snapshot, true));
    for runtime in &summary.runtimes {
        // Its problem, if it has one, was logged when it arose.
        log::info!("{}: {}", runtime.name, naming(runtime));
    }
    if summary.is_namespaced {
        log::warn!("{NAMESPACED}");
    }
    let (found, cost) = (found(summary), cost(snapshot));
    log::info!(
        "{NAME} {VERSION} found {found} (cgroup {}); {cost}",
        summary.mode
    );
}

pub fn page(snapshot: &Snapshot, metrics_path: &str, health_path: &str) -> String {
    let summary = &snapshot.summary;
    let problems = summary
        .runtimes
        .iter()
        .filter_map(|runtime| Some(format!("{}: {}", runtime.name, runtime.problem.as_ref()?)));
    let problems: String = (summary.is_namespaced.then(|| NAMESPACED.into()).into_iter())
        .chain(problems)
        .map(|problem| format!("<p class=\"problem\">{}</p>\n", escape(&problem)))
        .collect();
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
    let ranked = ranked_subjects(snapshot);
    let cpu = top(snapshot, Family::CpuUsage, &ranked, |seconds| {
        format!("{seconds:.2} s")
    });
    let memory = top(snapshot, Family::MemoryWorkingSet, &ranked, binary_size);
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
{problems}<dl>
{facts}</dl>
<main>
<section><h2>Most CPU time <small>in total since the cgroup was created</small></h2>
{cpu}</section>
<section><h2>Most memory <small>working set now</small></h2>
{memory}</section>
</main>
<footer>The lists hold containers, and other cgroups that have no children.</footer>
</html>
"#
    )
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

/// The subjects that can be ranked without counting anything twice.
fn ranked_subjects(snapshot: &Snapshot) -> HashSet<&Labels> {
    let cgroups: Vec<_> = (snapshot.subjects().iter())
        .filter_map(|labels| Some((labels, labels.get("id")?, labels.get("name").is_some())))
        .collect();
    let parents: HashSet<_> = cgroups
        .iter()
        .flat_map(|(_, id, _)| ancestors(id))
        .collect();
    let containers: HashSet<_> = (cgroups.iter())
        .filter_map(|(_, id, is_named)| is_named.then_some(id.as_str()))
        .collect();
    let is_free_leaf =
        |id| !parents.contains(id) && !ancestors(id).any(|above| containers.contains(above));
    (cgroups.iter())
        .filter(|(_, id, is_named)| *is_named || is_free_leaf(id.as_str()))
        .map(|(labels, ..)| *labels)
        .collect()
}

fn ancestors(id: &str) -> impl Iterator<Item = &str> {
    let prefixes = id.match_indices('/').map(|(slash, _)| &id[..slash.max(1)]);
    prefixes.filter(move |prefix| prefix.len() < id.len())
}

fn top(
    snapshot: &Snapshot,
    family: Family,
    ranked: &HashSet<&Labels>,
    show: fn(f64) -> String,
) -> String {
    let mut rows: Vec<(&Labels, f64)> = Vec::new();
    for (labels, value) in snapshot
        .values(family)
        .filter(|(it, _)| ranked.contains(it))
    {
        match rows.last_mut() {
            // CPU time can come as a sample for each processor.
            Some((last, total)) if *last == labels => *total += value,
            _ => rows.push((labels, value)),
        }
    }
    rows.sort_by(|left, right| right.1.total_cmp(&left.1));
    let row = |&(labels, value): &(&Labels, f64)| {
        let (id, name) = (
            escape(&labels.get("id").unwrap_or_default()),
            escape(&title(labels)),
        );
        format!(
            "<tr><td title=\"{id}\">{name}</td><td>{}</td></tr>\n",
            show(value)
        )
    };
    match rows.iter().take(TOP_ROWS).map(row).collect::<String>() {
        rows if rows.is_empty() => "<p>Not collected.</p>\n".into(),
        rows => format!("<table>\n{rows}</table>\n"),
    }
}

/// What a person would call the cgroup.
fn title(labels: &Labels) -> String {
    let in_pod = ["namespace", "pod", "container"].map(|name| labels.get(name));
    match in_pod {
        [Some(_), Some(_), _] => in_pod.into_iter().flatten().collect::<Vec<_>>().join("/"),
        _ => labels
            .get("name")
            .or_else(|| labels.get("id"))
            .unwrap_or_default(),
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

    fn render(snapshot: &Snapshot) -> String {
        page(snapshot, "/metrics", "/healthz")
    }

    #[test]
    fn ranks_containers_and_leaves_and_keeps_names_as_text() {
        let mut snapshot = Snapshot::new(Collectors::default());
        for (id, identity, seconds_per_cpu) in [
            ("/", "", 50),
            ("/a", "", 40),
            ("/a/web", r#"name="<script>\"&""#, 3),
            ("/a/web/init", "", 2),
            ("/a/job", "", 7),
        ] {
            snapshot.begin(&Labels::of_cgroup(id.as_bytes(), identity));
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
    fn says_what_is_wrong() {
        let mut snapshot = Snapshot::new(Collectors::default());
        assert!(!render(&snapshot).contains("class=\"problem\""));
        snapshot.summary.is_namespaced = true;
        snapshot.summary.runtimes.push(RuntimeStatus {
            name: "docker",
            named: 1,
            unnamed: 2,
            problem: Some("mount <root>".into()),
        });
        let page = render(&snapshot);
        for fact in [
            "own cgroups are visible",
            "docker: mount &#60;root",
            "1 of 3 containers",
        ] {
            assert!(page.contains(fact), "{fact}");
        }
    }
}
