//! Turns a cgroup's files into a [`Reading`], for scrapes and for exits alike.

mod cpu;
mod events;
mod hugetlb;
mod io;
mod memory;
mod pids;
mod pressure;
mod settings;
pub(super) mod unreclaimable;

pub(super) use events::key;
pub use io::SeenRows;
pub use pids::list_processes;
pub use pressure::MIN_INTERVAL as PRESSURE_INTERVAL;
pub use settings::settings;

use super::reader::Reader;
use crate::model::{Need, Needs, Reading, Settings};

/// Replaces `reading`. Where the `settings` are known, throttling is left absent without a quota.
///
/// The files of one hierarchy are read together, so that its directory is opened only once. Memory
/// comes first, because a cgroup that has just emptied may be removed at any moment, and an OOM
/// kill is what matters most.
pub fn read(
    files: &mut Reader<'_>,
    needs: Needs,
    settings: Option<&Settings>,
    reading: &mut Reading,
    seen: &mut SeenRows,
) {
    reading.clear();
    let has_quota = settings.is_none_or(|it| it.cpu_quota.value().is_some());
    let is_unlimited = settings.is_some_and(|it| it.memory_limit.is_unlimited());
    memory::read(files, needs, is_unlimited, reading);
    cpu::read(
        files,
        needs,
        has_quota && needs.has(Need::Throttling),
        reading,
    );
    if needs.has_any(Need::IO) {
        io::read(files, needs, &mut reading.lists.io, seen);
    }
    pids::read(files, needs, reading);
    if needs.has_any(Need::HUGETLB) {
        hugetlb::read(files, needs, &mut reading.lists.huge_pages);
    }
    if needs.has_any(Need::PRESSURE) {
        reading.pressure = pressure::read(files, needs);
    }
}
