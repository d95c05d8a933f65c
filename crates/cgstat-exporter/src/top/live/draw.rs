//! Lays out the screen: the host, a pane, and the keys.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;

use super::view::{Pane, View};
use super::{PERIOD, report, table};
use crate::overview::words;

/// A reading that is this many periods old is called so.
const STALE_PERIODS: u32 = 3;

pub fn draw(frame: &mut Frame<'_>, view: &mut View, has_color: bool) {
    let heights = [
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [top, middle, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(headline(view), top);
    frame.render_widget(keys(view), bottom);
    if let Some(overview) = &view.overview {
        let lines = match view.pane {
            Pane::Table => report::brief(overview, middle.height / 3),
            Pane::Attention => report::attention(overview, middle.width),
            Pane::Disk => report::disk(overview, middle.width),
            Pane::Help => report::help(),
        };
        if view.pane == Pane::Table {
            let heights = [Constraint::Length(lines.len() as u16), Constraint::Fill(1)];
            let [above, below] = Layout::vertical(heights).areas(middle);
            draw_lines(frame, lines, above);
            let lines = table::lines(view, below);
            draw_lines(frame, lines, below);
        } else {
            view.page = middle.height.into();
            view.scroll = view.scroll.min(lines.len().saturating_sub(view.page));
            draw_lines(frame, lines.into_iter().skip(view.scroll), middle);
        }
    }
    if !has_color {
        for cell in &mut frame.buffer_mut().content {
            cell.set_fg(Color::Reset);
        }
    }
}

/// A line that is too long ends in an ellipsis.
fn draw_lines<'a>(frame: &mut Frame<'_>, lines: impl IntoIterator<Item = Line<'a>>, area: Rect) {
    for (line, row) in lines.into_iter().zip(area.rows()) {
        let is_cut = line.width() > row.width.into();
        frame.render_widget(line, row);
        if is_cut && let Some(end) = row.columns().next_back() {
            frame.render_widget("…", end);
        }
    }
}

fn headline(view: &View) -> Line<'static> {
    let age = view.read_at.map(|at| at.elapsed());
    let alarm = Style::new().red().bold();
    match (&view.failure, &view.overview, age) {
        (Some(failure), ..) => {
            let failure = words::printable(failure.as_bytes());
            Line::styled(format!("Not updated: {failure}"), alarm)
        }
        (_, _, Some(age)) if age > PERIOD * STALE_PERIODS => {
            let age = words::time(age);
            Line::styled(format!("Not updated for {age}: the reading is slow"), alarm)
        }
        (_, Some(overview), _) => Line::from_iter(["cgstat  ".bold(), overview.headline().into()]),
        _ => "Reading…".into(),
    }
}

fn keys(view: &View) -> Line<'static> {
    let filter = words::printable(view.filter.as_bytes());
    let table = [
        ("/", "filter"),
        ("<>", "sort"),
        ("a", "attention"),
        ("d", "disk"),
        ("?", "help"),
    ];
    let (start, keys) = match (view.pane, &view.opened) {
        _ if view.is_typing => (
            format!("/{filter}_  "),
            vec![("Enter", "keep"), ("Esc", "clear")],
        ),
        (Pane::Table, _) if !filter.is_empty() => (
            format!("/{filter}  "),
            vec![("q", "quit"), ("Esc", "clear"), ("Enter", "open")],
        ),
        (Pane::Table, None) => (
            String::new(),
            [&[("q", "quit"), ("Enter", "open")], &table[..]].concat(),
        ),
        (Pane::Table, Some(_)) => (
            String::new(),
            [&[("q", "quit"), ("Esc", "back")], &table[..]].concat(),
        ),
        _ => (
            String::new(),
            vec![("q", "quit"), ("Esc", "back"), ("↑↓", "scroll")],
        ),
    };
    let keys =
        (keys.into_iter()).flat_map(|(key, does)| [key.cyan().bold(), format!(" {does}  ").into()]);
    [start.bold()].into_iter().chain(keys).collect()
}
