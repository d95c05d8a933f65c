//! What each column of the table shows, and how it sorts.

use std::cmp::Reverse;

use super::row::Row;
use super::words;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Column {
    Name,
    Kind,
    State,
    #[default]
    Cpu,
    CpuPeak,
    Throttled,
    Memory,
    MemoryPeak,
    Limit,
    LimitShare,
    Stalled,
    Io,
    Network,
    Disk,
    Kills,
}

impl Column {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Name | Self::Kind | Self::State)
    }

    /// `None` for text, and for a number that is not known.
    pub fn value(self, row: &Row) -> Option<f64> {
        let sum = |[a, b]: [Option<f64>; 2]| a.into_iter().chain(b).reduce(|a, b| a + b);
        match self {
            Self::Name | Self::Kind | Self::State => None,
            // As it is shown, or idle rows would keep changing places.
            Self::Cpu => row.rates.cpu.map(|cores| (cores * 100.0).round() / 100.0),
            Self::CpuPeak => row.cpu_peak,
            Self::Throttled => row.rates.throttled,
            Self::Memory => row.memory.used(),
            Self::MemoryPeak => row.memory.peak,
            Self::Limit => row.memory.limit,
            Self::LimitShare => row.memory.share(row.memory.used()),
            Self::Stalled => row.worst_stall().map(|(_, share)| share),
            Self::Io => sum(row.rates.io),
            Self::Network => sum(row.rates.network),
            Self::Disk => row.disk,
            Self::Kills => row.recent_kills().map(|kills| kills.count as f64),
        }
    }

    /// `size` writes a number of bytes. `None` if there is nothing to show.
    pub fn text(self, row: &Row, size: fn(f64) -> String) -> Option<String> {
        let value = self.value(row);
        Some(match self {
            Self::Name => row.name(),
            Self::Kind => row.kind().into(),
            Self::State => row.state.name().into(),
            Self::Cpu | Self::CpuPeak => words::cores(value?),
            Self::Throttled | Self::LimitShare => words::percent(value?),
            // The working set, which has some page cache in it.
            Self::Memory if row.memory.unreclaimable.is_none() => format!("~{}", size(value?)),
            Self::Memory | Self::MemoryPeak | Self::Limit => size(value?),
            Self::Io | Self::Network | Self::Disk => size(value?),
            Self::Stalled => match row.worst_stall()? {
                (_, share) if share < 0.005 => words::percent(0.0),
                (resource, share) => format!("{resource} {}", words::percent(share)),
            },
            Self::Kills => match row.recent_kills()? {
                kills if kills.is_certain => kills.count.to_string(),
                kills => format!("{}?", kills.count),
            },
        })
    }
}

/// Text goes from A to Z, and numbers from the highest down. The default has the busiest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub column: Column,
    pub is_reversed: bool,
}

impl Order {
    /// Rows without a value come last either way. Of equal rows, those that run come first.
    pub fn sorted<'a>(self, rows: impl Iterator<Item = &'a Row>) -> Vec<&'a Row> {
        // The bits of floats that are not negative sort as their values do.
        let rank = |value: Option<f64>| Reverse(value.map(|it| it.abs().to_bits()));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| (row.state, rank(row.memory.used()), row.subject.path()));
        let column = self.column;
        let text = |row: &&Row| column.text(row, words::size).map(|it| it.to_lowercase());
        match (column.is_text(), self.is_reversed) {
            (true, false) => rows.sort_by_cached_key(text),
            (true, true) => rows.sort_by_cached_key(|row| Reverse(text(row))),
            (false, is_reversed) => rows.sort_by_cached_key(|row| {
                let value = column.value(row);
                let is_idle = column == Column::Cpu && !row.state.can_run();
                let falling = rank(value.filter(|_| !is_reversed));
                (is_idle, value.is_none(), falling, Reverse(rank(value)))
            }),
        }
        rows
    }
}
