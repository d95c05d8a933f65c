//! The page: what needs attention, then the workloads, the disk and the exporter itself.
//!
//! Its script replaces the contents of each element that has `data-live` with those of a new page.

use std::fmt::{self, Write};
use std::time::Duration;

use super::html::{Text, class};
use super::{NAME, VERSION, facts, table};
use crate::metrics::Snapshot;
use crate::overview::{Disk, Findings, Overview, words};

pub const SCRIPT: &str = include_str!("page.js");
const STYLE: &str = include_str!("page.css");

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub metrics_path: &'a str,
    pub health_path: &'a str,
    pub refresh: Duration,
}

pub fn page(snapshot: &Snapshot, overview: &Overview, setting: Setting<'_>) -> String {
    let mut page = String::new();
    // Writing to a String cannot fail.
    let _ = write_page(&mut page, snapshot, overview, setting);
    page.shrink_to_fit();
    page
}

fn write_page(
    out: &mut String,
    snapshot: &Snapshot,
    overview: &Overview,
    setting: Setting<'_>,
) -> fmt::Result {
    let (metrics, health) = (Text(setting.metrics_path), Text(setting.health_path));
    let (refresh, verdict) = (setting.refresh.as_secs(), overview.findings.headline());
    let (host, time) = (overview.headline(), words::clock(overview.taken_at));
    let span = overview
        .span
        .map(|it| format!(", with rates over {}", words::time(it)));
    let span = span.unwrap_or_default();
    write!(
        out,
        r##"<!DOCTYPE html>
<html lang="en" data-refresh="{refresh}">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{verdict} · {NAME}</title>
<noscript><meta http-equiv="refresh" content="{refresh}"></noscript>
<style>{STYLE}</style>
<p id="stale" role="alert" hidden></p>
<header>
<h1>{NAME} <small>{VERSION}</small></h1>
<nav><a href="#more">Details</a> <a href="{metrics}">Metrics</a> <a href="{health}">Health</a></nav>
<p id="host" data-live>{host}. <small>As of <time>{time}</time>{span}.</small></p>
</header>
<main>
<section id="attention" data-live>
"##
    )?;
    write_findings(out, &overview.findings)?;
    for (topic, message) in &overview.missing {
        let message = Text(message);
        writeln!(
            out,
            "<p class=\"problem\"><b>Missing {topic}:</b> {message}</p>"
        )?;
    }
    out.push_str("</section>\n");
    table::write(out, overview)?;
    out.push_str("<div id=\"more\" data-live>\n");
    write_disk(out, &overview.disk)?;
    out.push_str("<section><h2>Exporter</h2><dl>\n");
    for (name, fact) in facts(snapshot) {
        writeln!(out, "<dt>{name}</dt><dd>{}</dd>", Text(&fact))?;
    }
    writeln!(
        out,
        "</dl></section></div>\n</main>\n<script>{SCRIPT}</script>\n</html>"
    )
}

fn write_findings(out: &mut String, findings: &Findings) -> fmt::Result {
    let worst = findings.worst().map_or("well", class);
    writeln!(
        out,
        "<h2 class=\"{worst}\">{}</h2>\n<ul>",
        findings.headline()
    )?;
    for finding in &findings.list {
        let (class, cause) = (class(finding.severity), finding.cause.name());
        let (name, evidence) = (Text(&finding.name), Text(&finding.evidence));
        writeln!(
            out,
            "<li class=\"{class}\"><b>{cause}</b> <bdi>{name}</bdi> <span>{evidence}</span></li>"
        )?;
    }
    out.push_str("</ul>\n");
    (findings.caveats()).try_for_each(|it| writeln!(out, "<p class=\"note\">{it}</p>"))
}

fn write_disk(out: &mut String, disk: &Disk) -> fmt::Result {
    let Some(largest) = disk.users.first() else {
        return Ok(());
    };
    out.push_str("<section id=\"disk\"><h2>Most disk space</h2><table>\n");
    for user in &disk.users {
        let (who, what, size) = (Text(&user.who), Text(&user.what), words::size(user.bytes));
        let share = words::percent(user.bytes / largest.bytes);
        writeln!(
            out,
            "<tr><td>{who}<td>{what}<td>{size}<td><span class=\"bar\"><i style=\"width:{share}\"></i></span>"
        )?;
    }
    out.push_str("</table>\n");
    if let Some(caveat) = disk.caveat() {
        writeln!(out, "<p class=\"note\">{caveat}</p>")?;
    }
    writeln!(out, "</section>")
}
