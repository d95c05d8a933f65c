//! Bounds the series that grow as a product: cgroups times devices, and containers times interfaces.

use cgstat::Device;

use crate::model::IoCounter;

/// What every cgroup gets, however many others there are.
pub const OWN_ROWS: usize = 32;
/// What the cgroups of one scrape share beyond that, in the order of the walk.
pub const SHARED_ROWS: usize = 100_000;

/// For one kind of row, in one scrape.
#[derive(Default)]
pub struct RowBudget {
    spent: usize,
}

impl RowBudget {
    /// How many rows the next cgroup may have.
    pub fn available(&self) -> usize {
        OWN_ROWS + SHARED_ROWS - self.spent
    }

    pub fn spend(&mut self, rows: usize) {
        self.spent += rows.min(self.available()).saturating_sub(OWN_ROWS);
    }

    /// Keeps the counters of as many devices as are available, the lowest numbers first. Returns
    /// how many devices were left out. `devices` is only a buffer.
    pub fn trim(&mut self, counters: &mut Vec<IoCounter>, devices: &mut Vec<Device>) -> usize {
        let runs = counters.chunk_by(|a, b| a.device == b.device);
        devices.clear();
        devices.extend(runs.map(|run| run[0].device));
        if devices.len() <= OWN_ROWS {
            return 0;
        }
        // v1 lists each device once for each figure.
        devices.sort_unstable();
        devices.dedup();
        let left_out = devices.get(self.available()..).unwrap_or_default();
        if let Some(&first) = left_out.first() {
            counters.retain(|counter| counter.device < first);
        }
        self.spend(devices.len());
        left_out.len()
    }
}
