//! Turns typed values into samples. Each function adds them to the snapshot's current subject,
//! unless it begins one of its own.

mod cgroup;
mod counts;
mod cpu;
mod host;
mod identity;
mod io;
mod life;
mod memory;
mod spec;

pub use cgroup::{Cgroup, SharedLabels, put_cgroup};
pub use counts::{put_counts, put_exit, put_last_kills, put_peaks, put_processes};
pub use host::{
    MachineSubjects, put_machine, put_no_scrape_error, put_open_files_limit, put_space, put_traffic,
};
pub use identity::{put_identity, put_workload};
pub use life::{LifeLabels, put_life, put_stopped, reason_named};
