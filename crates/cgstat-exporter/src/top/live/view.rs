//! What is on show, and what each key does to that.

use std::time::Instant;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::overview::{Column, Order, Overview, Row, words};
use crate::top::headings::HEADINGS;

const MAX_FILTER_CHARS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pane {
    #[default]
    Table,
    Attention,
    Disk,
    Help,
}

/// What a key asks of the terminal or the process.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Quit,
    Suspend,
    Redraw,
}

/// The selected row of a table. Once the user has moved it, it stays on its workload.
#[derive(Default)]
pub struct Cursor {
    pub index: usize,
    /// The first row in sight.
    pub top: usize,
    key: Option<Vec<u8>>,
}

/// A workload whose cgroups are on show.
pub struct Opened {
    pub name: String,
    path: Vec<u8>,
    /// That of the table of workloads, to go back to.
    cursor: Cursor,
    filter: String,
}

#[derive(Default)]
pub struct View {
    pub overview: Option<Box<Overview>>,
    pub read_at: Option<Instant>,
    /// Why the last reading failed.
    pub failure: Option<String>,
    pub pane: Pane,
    pub order: Order,
    pub filter: String,
    pub is_typing: bool,
    pub opened: Option<Opened>,
    pub cursor: Cursor,
    /// The first line in sight, in a pane of text.
    pub scroll: usize,
    /// How many rows or lines the last drawing had room for.
    pub page: usize,
    /// The table's, in order, as indices into the overview's.
    shown: Vec<usize>,
}

impl View {
    pub fn take(&mut self, reading: Result<Box<Overview>, String>) {
        match reading {
            Ok(overview) => {
                (self.overview, self.failure) = (Some(overview), None);
                self.read_at = Some(Instant::now());
                self.arrange();
            }
            Err(failure) => self.failure = Some(failure),
        }
    }

    pub fn row_count(&self) -> usize {
        self.shown.len()
    }

    pub fn row(&self, index: usize) -> Option<&Row> {
        self.overview.as_ref()?.rows.get(*self.shown.get(index)?)
    }

    /// In an opened workload, an inner cgroup goes by its path below the head.
    pub fn name(&self, row: &Row) -> String {
        let below = self
            .opened
            .as_ref()
            .and_then(|it| row.path().strip_prefix(&*it.path));
        below
            .filter(|it| !it.is_empty())
            .map_or_else(|| row.name(), words::name)
    }

    /// Sorts and filters, and finds the selected row again.
    fn arrange(&mut self) {
        let Some(overview) = &self.overview else {
            return;
        };
        let mut rows = match &self.opened {
            Some(opened) => overview.cgroups_of(&opened.path, self.order),
            None => overview.listed(self.order),
        };
        let filter = self.filter.to_lowercase();
        rows.retain(|row| {
            let has_it = |text: &str| text.to_lowercase().contains(&filter);
            filter.is_empty()
                || has_it(&self.name(row))
                || [row.kind(), row.state.name()].contains(&&*filter)
        });
        let selected = |row: &&Row| Some(row.subject.path()) == self.cursor.key.as_deref();
        let last = rows.len().saturating_sub(1);
        self.cursor.index = rows
            .iter()
            .position(selected)
            .unwrap_or(self.cursor.index.min(last));
        self.shown = rows
            .iter()
            .filter_map(|row| overview.rows.element_offset(row))
            .collect();
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') => Some(Request::Quit),
                KeyCode::Char('z') => Some(Request::Suspend),
                KeyCode::Char('l') => Some(Request::Redraw),
                _ => None,
            };
        }
        let page = self.page.max(1).cast_signed();
        match key.code {
            KeyCode::Up => self.step(-1),
            KeyCode::Down => self.step(1),
            KeyCode::PageUp => self.step(-page),
            KeyCode::PageDown => self.step(page),
            KeyCode::Home => self.step(isize::MIN),
            KeyCode::End => self.step(isize::MAX),
            code if self.is_typing => self.edit_filter(code),
            KeyCode::Char('q') => return Some(Request::Quit),
            KeyCode::Char('k') => self.step(-1),
            KeyCode::Char('j') => self.step(1),
            KeyCode::Char('a') => self.toggle(Pane::Attention),
            KeyCode::Char('d') => self.toggle(Pane::Disk),
            KeyCode::Char('?' | 'h') => self.toggle(Pane::Help),
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => self.back(),
            _ if self.pane != Pane::Table => {}
            KeyCode::Enter | KeyCode::Right => self.open(),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('c') => self.sort_by(Column::Cpu, false),
            KeyCode::Char('m') => self.sort_by(Column::Memory, false),
            KeyCode::Char('n') => self.sort_by(Column::Name, false),
            KeyCode::Char('r') => self.sort_by(self.order.column, !self.order.is_reversed),
            KeyCode::Char('<' | ',') => self.sort_by_neighbour(-1),
            KeyCode::Char('>' | '.') => self.sort_by_neighbour(1),
            _ => {}
        }
        None
    }

    fn step(&mut self, by: isize) {
        if self.pane != Pane::Table {
            self.scroll = self.scroll.saturating_add_signed(by);
            return;
        }
        let last = self.shown.len().saturating_sub(1);
        self.cursor.index = self.cursor.index.saturating_add_signed(by).min(last);
        self.cursor.key = self
            .row(self.cursor.index)
            .map(|row| row.subject.path().into());
    }

    fn edit_filter(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(typed) if self.filter.chars().count() < MAX_FILTER_CHARS => {
                self.filter.push(typed);
            }
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Esc => (self.is_typing, self.filter) = (false, String::new()),
            KeyCode::Enter => self.is_typing = false,
            _ => {}
        }
        self.arrange();
    }

    fn toggle(&mut self, pane: Pane) {
        self.pane = if self.pane == pane { Pane::Table } else { pane };
        self.scroll = 0;
    }

    fn back(&mut self) {
        if self.pane != Pane::Table {
            self.pane = Pane::Table;
        } else if !self.filter.is_empty() {
            self.filter.clear();
        } else if let Some(opened) = self.opened.take() {
            (self.cursor, self.filter) = (opened.cursor, opened.filter);
        }
        self.arrange();
    }

    fn open(&mut self) {
        let row = self
            .row(self.cursor.index)
            .filter(|it| !it.path().is_empty());
        let Some(row) = row.filter(|_| self.opened.is_none()) else {
            return;
        };
        let (name, path) = (row.name(), row.path().into());
        self.step(0);
        self.opened = Some(Opened {
            name,
            path,
            cursor: std::mem::take(&mut self.cursor),
            filter: std::mem::take(&mut self.filter),
        });
        self.arrange();
    }

    fn sort_by(&mut self, column: Column, is_reversed: bool) {
        self.order = Order {
            column,
            is_reversed,
        };
        self.cursor = Cursor::default();
        self.arrange();
    }

    fn sort_by_neighbour(&mut self, by: isize) {
        let columns = [Column::Name]
            .into_iter()
            .chain(HEADINGS.map(|it| it.column));
        let columns: Vec<_> = columns.collect();
        let at = columns.iter().position(|&it| it == self.order.column);
        let next = (at.unwrap_or(0) + columns.len()).saturating_add_signed(by);
        self.sort_by(columns[next % columns.len()], false);
    }
}
