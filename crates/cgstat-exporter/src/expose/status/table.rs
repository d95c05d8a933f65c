//! The table of workloads.

use std::fmt::{self, Write};

use super::html::{Text, class};
use crate::overview::{Column, NEAR_LIMIT, Order, Overview, Row, words};

pub const MAX_ROWS: usize = 1000;
/// No row is begun once the table is this large, which only very long names bring about.
pub const MAX_BYTES: usize = 512 << 10;

/// Each with its heading, and what that means. A phone has room for the first four.
const COLUMNS: [(Column, &str, &str); 11] = [
    (
        Column::Name,
        "Name",
        "A workload, or a cgroup that is in none",
    ),
    (Column::Cpu, "CPU", "Cores in use"),
    (
        Column::Memory,
        "Memory",
        "Use that reclaim cannot free; after ~, the working set",
    ),
    (
        Column::LimitShare,
        "Of limit",
        "Memory against its limit; the mark is the recent peak",
    ),
    (Column::State, "State", "A container's state and health"),
    (
        Column::Throttled,
        "Throttled",
        "Periods in which its CPU quota ran out",
    ),
    (
        Column::Stalled,
        "Stalled",
        "Time in which all its tasks waited, and for what",
    ),
    (Column::Io, "I/O", "Read and written each second"),
    (Column::Network, "Network", "Received and sent each second"),
    (Column::Disk, "Disk", "Writable layer and logs"),
    (
        Column::Kills,
        "Kills",
        "Recent OOM kills; with ?, their time is not known",
    ),
];

pub fn write(out: &mut String, overview: &Overview) -> fmt::Result {
    let order = Order::default();
    out.push_str("<section id=\"workloads\"><h2>Workloads</h2>\n<div><table><thead><tr>");
    for (column, heading, meaning) in COLUMNS {
        let attribute = match column {
            _ if column == order.column => " aria-sort=\"descending\"",
            _ if column.is_text() => " data-text",
            _ => "",
        };
        let meaning = Text(meaning);
        write!(
            out,
            "<th{attribute}><button title=\"{meaning}\">{heading}</button>"
        )?;
    }
    out.push_str("\n<tbody id=\"rows\" data-live>\n");

    let rows = overview.listed(order);
    let (shown, start) = (fitting(&rows), out.len());
    let mut count = 0;
    for row in shown {
        if out.len() - start < MAX_BYTES {
            write_row(out, row)?;
            count += 1;
        }
    }
    out.push_str("</table></div>\n<p id=\"omitted\" class=\"note\" data-live>");
    if count < rows.len() {
        let omitted = words::count((rows.len() - count) as u64, "less busy workload");
        write!(out, "Not listed: {omitted}.")?;
    }
    writeln!(out, "</p></section>")
}

/// The busiest, but first of all those that have a finding. They keep their order.
fn fitting<'a>(rows: &[&'a Row]) -> impl Iterator<Item = &'a Row> {
    let troubled = rows.iter().filter(|row| row.severity.is_some()).count();
    let mut room = MAX_ROWS.saturating_sub(troubled);
    let fits = move |row: &&Row| {
        let has_room = row.severity.is_none() && room > 0;
        room -= usize::from(has_room);
        has_room || row.severity.is_some()
    };
    rows.iter().copied().filter(fits).take(MAX_ROWS)
}

fn write_row(out: &mut String, row: &Row) -> fmt::Result {
    match row.severity {
        Some(severity) => write!(out, "<tr class=\"{}\">", class(severity))?,
        None if !row.state.can_run() => out.push_str("<tr class=\"down\">"),
        None => out.push_str("<tr>"),
    }
    for (column, ..) in COLUMNS {
        let Some(text) = column.text(row, words::size) else {
            out.push_str("<td>");
            continue;
        };
        let text = Text(&text);
        match (column, column.value(row)) {
            (Column::Name, _) => {
                let about = format!("{} {}", row.kind(), words::name(row.path()));
                write!(out, "<td title=\"{}\">{text}", Text(about.trim_end()))?;
            }
            // Without a number to sort by, what was paused a moment ago is not among the busiest.
            (Column::Cpu, _) if !row.state.can_run() => write!(out, "<td>{text}")?,
            (_, None) => write!(out, "<td>{text}")?,
            (_, Some(value)) => {
                write!(out, "<td data-n={}>", (value * 1e3).round() / 1e3)?;
                match column {
                    Column::LimitShare => write_bar(out, row, value)?,
                    Column::Io | Column::Network if value > 0.0 => write!(out, "{text}/s")?,
                    Column::Io | Column::Network => out.push('0'),
                    _ => write!(out, "{text}")?,
                }
            }
        }
    }
    writeln!(out, "</tr>")
}

fn write_bar(out: &mut String, row: &Row, share: f64) -> fmt::Result {
    let width = |share: f64| words::percent(share.min(1.0));
    let fill = if share > NEAR_LIMIT {
        " class=\"full\""
    } else {
        ""
    };
    write!(
        out,
        "<span class=\"bar\"><i{fill} style=\"width:{}\"></i>",
        width(share)
    )?;
    if let Some(peak) = row.memory.share(row.memory.peak) {
        write!(out, "<u style=\"left:{}\"></u>", width(peak))?;
    }
    let limit = Column::Limit.text(row, words::size).unwrap_or_default();
    write!(
        out,
        "</span>{} <small>of {limit}</small>",
        words::percent(share)
    )
}
