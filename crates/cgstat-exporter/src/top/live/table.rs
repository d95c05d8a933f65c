//! The table's lines, with two below it about the selected row.

use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::report::{cut, tone};
use super::view::View;
use crate::overview::{Column, Row, words};
use crate::top::headings::fitting;

/// A lower table has no room for the lines about its selected row.
const MIN_HEIGHT_FOR_DETAILS: usize = 8;

/// Scrolls so that the selected row is in sight.
pub fn lines(view: &mut View, area: Rect) -> Vec<Line<'static>> {
    let height = usize::from(area.height);
    let selected = view
        .row(view.cursor.index)
        .filter(|_| height >= MIN_HEIGHT_FOR_DETAILS);
    let details = selected.map_or_else(Vec::new, |row| details(row, area.width));
    view.page = height.saturating_sub(1 + details.len());
    let (count, cursor) = (view.row_count(), &mut view.cursor);
    let lowest = (cursor.index + 1).saturating_sub(view.page);
    let highest = cursor.index.min(count.saturating_sub(view.page));
    cursor.top = cursor.top.min(highest).max(lowest);

    let (headings, name_width) = fitting(area.width, view.order.column);
    let name = |name: &str| cut(name, name_width.into());
    let title = match &view.opened {
        Some(opened) => format!("IN {}", opened.name),
        None => "NAME".into(),
    };
    // The mark of the sorted column stands in the gap after the name, and before any other.
    let arrow = if view.order.column.is_text() == view.order.is_reversed {
        "↓"
    } else {
        "↑"
    };
    let mut header = vec![match view.order.column {
        Column::Name => name(&format!("{arrow}{title}")).bold(),
        _ => name(&title).into(),
    }];
    header.extend(headings.iter().map(|it| {
        let (is_sorted, title) = (it.column == view.order.column, it.title);
        let (mark, width) = (
            if is_sorted { arrow } else { " " },
            usize::from(it.width) + 1,
        );
        let text = match it.column.is_text() {
            true => format!("{:width$}", format!("{mark}{title}")),
            false => format!("{:>width$}", format!("{mark}{title}")),
        };
        if is_sorted { text.bold() } else { text.into() }
    }));
    let mut lines = vec![Line::from(header).underlined()];

    for index in (view.cursor.top..count).take(view.page) {
        let Some(row) = view.row(index) else { break };
        let style = row.severity.map(tone).unwrap_or_default();
        let mut line = Line::from(Span::styled(name(&view.name(row)), style));
        line.extend(
            headings
                .iter()
                .map(|it| format!(" {}", it.cell(row)).into()),
        );
        lines.push(match index == view.cursor.index {
            true => line.reversed(),
            false if !row.state.can_run() && row.severity.is_none() => line.dim(),
            false => line,
        });
    }
    if count == 0 {
        lines.push(match view.filter.is_empty() {
            true => "No cgroup is here.".into(),
            false => "Nothing matches the filter.".into(),
        });
    }
    lines.resize(1 + view.page, Line::default());
    lines.extend(details);
    lines
}

/// What the columns have no room for.
fn details(row: &Row, width: u16) -> Vec<Line<'static>> {
    let about = format!("{} {}  {}", row.kind(), row.name(), words::name(row.path()));
    let pair = |name: &str, [a, b]: [Option<f64>; 2]| {
        let (a, b) = (words::short_size(a?), words::short_size(b?));
        Some(format!("{name} {a}/{b}"))
    };
    let column = |name: &str, column: Column| {
        Some(format!("{name} {}", column.text(row, words::short_size)?))
    };
    let facts = [
        row.quota.map(|it| format!("quota {}", words::cores(it))),
        column("CPU peak", Column::CpuPeak),
        column("mem peak", Column::MemoryPeak),
        pair("read/write", row.rates.io),
        pair("in/out", row.rates.network),
        column("disk", Column::Disk),
        row.age.map(|it| format!("up {}", words::time(it))),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    vec![
        Line::styled(cut(&about, width.into()), Style::new().cyan()),
        Line::styled(facts.join("  "), Style::new().cyan()),
    ]
}
