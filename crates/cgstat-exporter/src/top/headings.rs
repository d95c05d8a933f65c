//! The columns as a terminal has room for them.

use crate::overview::{Column, Row, words};

#[derive(Clone, Copy)]
pub struct Heading {
    pub column: Column,
    pub title: &'static str,
    pub width: u16,
    /// As the table narrows, those with the highest go first.
    pub rank: u8,
}

/// All but the name, which takes the width that they leave.
pub const HEADINGS: [Heading; 14] = [
    heading(Column::Kind, "KIND", 9, 13),
    heading(Column::State, "STATE", 10, 2),
    heading(Column::Cpu, "CPU", 5, 0),
    heading(Column::CpuPeak, "CPU^", 5, 12),
    heading(Column::Throttled, "THR", 4, 5),
    heading(Column::Memory, "MEM", 5, 1),
    heading(Column::MemoryPeak, "MEM^", 5, 11),
    heading(Column::Limit, "LIMIT", 5, 9),
    heading(Column::LimitShare, "MEM%", 4, 3),
    heading(Column::Stalled, "STALL", 8, 6),
    heading(Column::Io, "IO/s", 4, 7),
    heading(Column::Network, "NET/s", 5, 8),
    heading(Column::Disk, "DISK", 4, 10),
    heading(Column::Kills, "OOM", 3, 4),
];
/// Columns make way until the name has this many.
const MIN_NAME_WIDTH: u16 = 17;

const fn heading(column: Column, title: &'static str, width: u16, rank: u8) -> Heading {
    Heading {
        column,
        title,
        width,
        rank,
    }
}

/// Those that fit `width`, with `wanted` among them, and the width that is left for the name.
pub fn fitting(width: u16, wanted: Column) -> (Vec<Heading>, u16) {
    let mut headings = HEADINGS.to_vec();
    loop {
        let left = width.saturating_sub(headings.iter().map(|it| it.width + 1).sum());
        let spare = (0..headings.len()).filter(|&it| headings[it].column != wanted);
        match spare.max_by_key(|&it| headings[it].rank) {
            Some(least) if left < MIN_NAME_WIDTH => drop(headings.remove(least)),
            _ => return (headings, left),
        }
    }
}

impl Heading {
    pub fn pad(&self, text: &str) -> String {
        let width = self.width.into();
        match self.column.is_text() {
            true => format!("{text:width$}"),
            false => format!("{text:>width$}"),
        }
    }

    pub fn cell(&self, row: &Row) -> String {
        let text = self.column.text(row, words::short_size);
        // Programs that read the plain table split it at spaces.
        self.pad(&text.map_or("-".into(), |it| it.replace(' ', ":")))
    }
}
