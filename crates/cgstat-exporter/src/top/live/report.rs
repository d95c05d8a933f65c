//! The panes of text: what needs attention, who fills the disk, and the help.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::overview::{Finding, Overview, Severity, words};

/// Where the evidence of a finding goes on after a break.
const INDENT: &str = "             ";

const HELP: &str = "\
↑ ↓ PgUp PgDn Home End   move
Enter, Esc               open a workload's cgroups, and go back
/                        filter by part of a name, or by a kind or a state
< >   c m n   r          sort by the next column; by CPU, memory, name; reverse
a   d                    all that needs attention or is missing; most disk space

CPU     cores in use
THR     periods in which its CPU quota ran out
MEM     memory that reclaim cannot free; after ~, the working set
MEM%    that, against LIMIT: the tightest on it or above it
STALL   time in which all its tasks waited, and for what
IO/s    bytes read and written
NET/s   bytes received and sent
OOM     OOM kills in the last 15 minutes; with ?, their time is not known
DISK    writable layer and logs
CPU^    the recent peak; MEM^ likewise
-       not known, or no limit

A column that has no room appears when the table is sorted by it.";

pub fn tone(severity: Severity) -> Style {
    match severity {
        Severity::Alarm => Style::new().red().bold(),
        Severity::Warning => Style::new().yellow().bold(),
        Severity::Notice => Style::new().bold(),
    }
}

/// At most `height` lines, to stand above the table.
pub fn brief(overview: &Overview, height: u16) -> Vec<Line<'static>> {
    let list = &overview.findings.list;
    let room = usize::from(height).saturating_sub(1);
    let topics = overview.missing_topics();
    let mut headline = verdict(overview);
    if let Some(topics) = &topics {
        headline.push_span(format!("; missing: {topics}").yellow());
    }
    // An all-clear must not cover more than was looked at.
    let is_partial = list.is_empty() && overview.findings.caveats().next().is_some();
    if is_partial && topics.is_none() {
        headline.push_span(", but not all was checked");
    }
    if list.len() > room || topics.is_some() || is_partial {
        headline.push_span(" (press a)");
    }
    let mut lines = vec![headline];
    for finding in list.iter().take(room) {
        let name = format!("{}: ", finding.name).bold();
        lines.push(Line::from_iter([
            cause(finding),
            name,
            finding.evidence.clone().into(),
        ]));
    }
    lines.truncate(height.into());
    lines
}

pub fn attention(overview: &Overview, width: u16) -> Vec<Line<'static>> {
    let mut lines = vec![verdict(overview)];
    for finding in &overview.findings.list {
        let text = format!("{}: {}", finding.name, finding.evidence);
        let starts = [cause(finding)]
            .into_iter()
            .chain(std::iter::repeat(INDENT.into()));
        let pieces = wrap(&text, usize::from(width).saturating_sub(INDENT.len()));
        lines.extend(
            starts
                .zip(pieces)
                .map(|(start, it)| Line::from_iter([start, it.into()])),
        );
    }
    let notes = overview
        .findings
        .caveats()
        .chain(missing(overview, |_| true));
    lines.extend(paragraphs(notes, width));
    lines
}

pub fn disk(overview: &Overview, width: u16) -> Vec<Line<'static>> {
    let disk = &overview.disk;
    let mut lines = vec![Line::from("Most disk space".bold())];
    for user in &disk.users {
        let (size, what) = (words::size(user.bytes), format!(": {}", user.what));
        let who = user.who.clone().bold();
        lines.push(Line::from_iter([
            format!("{size:>8}  ").into(),
            who,
            what.into(),
        ]));
    }
    if disk.users.is_empty() {
        lines.push("No layer, log or volume has been measured.".into());
    }
    lines.push(Line::default());
    for it in &disk.filesystems {
        let (share, size) = (words::percent(it.used / it.size), words::size(it.size));
        lines.push(format!("{share:>8}  of {size} on {}", it.device).into());
    }
    let notes = disk
        .caveat()
        .into_iter()
        .chain(missing(overview, |it| it == "sizes"));
    lines.extend(paragraphs(notes, width));
    lines
}

pub fn help() -> Vec<Line<'static>> {
    HELP.lines().map(Line::from).collect()
}

fn verdict(overview: &Overview) -> Line<'static> {
    let worst = overview.findings.worst().map(tone);
    Span::styled(
        overview.findings.headline(),
        worst.unwrap_or(Style::new().green()),
    )
    .into()
}

fn cause(finding: &Finding) -> Span<'static> {
    Span::styled(
        cut(finding.cause.name(), INDENT.len()),
        tone(finding.severity),
    )
}

fn missing(overview: &Overview, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = String> {
    let lacks = overview.missing.iter().filter(move |it| is_wanted(it.0));
    lacks.map(|(topic, why)| format!("Missing {topic}: {why}"))
}

fn paragraphs(
    texts: impl Iterator<Item = String>,
    width: u16,
) -> impl Iterator<Item = Line<'static>> {
    let lines = move |text: String| [String::new()].into_iter().chain(wrap(&text, width.into()));
    texts.flat_map(lines).map(Line::from)
}

fn columns(text: &str) -> usize {
    Span::raw(text).width()
}

/// How many of the characters fit `width` columns, in bytes.
fn bytes_within(characters: impl Iterator<Item = char>, mut width: usize) -> usize {
    let fits = |character: &char| {
        let left = width.checked_sub(columns(character.encode_utf8(&mut [0; 4])));
        left.inspect(|&left| width = left).is_some()
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// Fills `width` columns. Too long a text loses its middle.
pub fn cut(text: &str, width: usize) -> String {
    let mut text = text.to_owned();
    if columns(&text) > width {
        let start = bytes_within(text.chars(), width / 2);
        let end = bytes_within(text.chars().rev(), width.saturating_sub(width / 2 + 1));
        text.replace_range(start..(text.len() - end).max(start), "…");
        // Some sequences, such as emoji, are wider than their characters are one by one.
        while columns(&text) > width && text.pop().is_some() {}
    }
    let gap = " ".repeat(width.saturating_sub(columns(&text)));
    text + &gap
}

/// Breaks at spaces, and inside a word that is longer than a line.
fn wrap(mut text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some(first) = text.chars().next() {
        let mut end = bytes_within(text.chars(), width).max(first.len_utf8());
        if end < text.len() && !text[end..].starts_with(' ') {
            end = text[..end].rfind(' ').filter(|&it| it > 0).unwrap_or(end);
        }
        lines.push(text[..end].to_owned());
        text = text[end..].trim_start_matches(' ');
    }
    lines
}
