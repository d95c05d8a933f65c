//! The room under the memory limits of a cgroup and its ancestors.
//!
//! Each limit is held against the usage of the cgroup that has it, since that is what the kernel
//! does. In a pod of 160 MiB where a sibling holds 100, a process that uses 10 has 50 left, whatever
//! its own limit says.

use super::protection::{min_beside, unprotected};
use super::{Bound, Children, Setting, Tightest};
use crate::cgroup::{Files, Reader, Slots, Tree, within_reach};
use crate::text::Text;
use crate::{Cgroup, Controller, Error, File, Limit, Result, Version, v1, v2};

const V1_FILES: &[Text] = &[
    v1::MEMORY_LIMIT_IN_BYTES.name,
    v1::MEMORY_USAGE_IN_BYTES.name,
    v1::MEMORY_MEMSW_LIMIT_IN_BYTES.name,
    v1::MEMORY_MEMSW_USAGE_IN_BYTES.name,
    v1::MEMORY_USE_HIERARCHY.name,
    v1::MEMORY_STAT.name,
];

const V2_FILES: &[Text] = &[
    v2::MEMORY_MAX.name,
    v2::MEMORY_HIGH.name,
    v2::MEMORY_CURRENT.name,
    v2::MEMORY_MIN.name,
    v2::MEMORY_STAT.name,
];

pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
    let tree = cgroup.tree(Controller::Memory);
    slots.hold_levels(tree, V1_FILES, V2_FILES)?;
    if let Some(tree) = tree.filter(|tree| tree.member.version() == Version::V2) {
        let reader = &mut Reader::held(cgroup, slots);
        for up in tree.limiting_levels(reader.shows_root(tree)?) {
            if let Some(children @ None) = reader.children(tree, up) {
                let dir = tree.dir(up).and_then(|dir| dir.try_clone());
                *children = within_reach(dir)?.map(Children::new);
            }
            // This opens the children's files now, so that a read need not. A file that is bad is
            // left for that read to report.
            if let Ok(Some(_)) = limit_v2(&mut reader.level(tree, up)) {
                let _ = min_beside(reader, tree, up);
            }
        }
    }
    Ok(())
}

pub(super) struct Room {
    pub(super) limit: Tightest<u64>,
    pub(super) available: Tightest<u64>,
}

impl Room {
    /// Lowers both figures to what the cgroup's levels allow, nearest first.
    pub(super) fn narrow<'a>(
        &mut self,
        reader: &mut Reader<'a>,
        tree: Tree<'a>,
        shows_root: bool,
    ) -> Result<()> {
        match tree.member.version() {
            Version::V1 => self.narrow_v1(reader, tree, shows_root)?,
            Version::V2 => {
                for up in tree.limiting_levels(shows_root) {
                    self.narrow_v2(reader, tree, up)?;
                }
            }
        }
        reader.confirm(tree)
    }

    fn narrow_v2<'a>(&mut self, reader: &mut Reader<'a>, tree: Tree<'a>, up: usize) -> Result<()> {
        let mut files = reader.level(tree, up);
        let Some((limit, setting)) = limit_v2(&mut files)? else {
            return Ok(());
        };
        let bound = || Bound::at(setting, tree, Some(up));
        self.limit.lower(limit, bound);

        let usage = files.require(v2::MEMORY_CURRENT)?;
        if self.could_bind(limit, usage) {
            let mut charge = Charge::read_v2(&mut files, usage)?;
            if charge.clean > 0 {
                charge.clean = unprotected(reader, tree, up, limit, charge)?;
            }
            self.available.lower(charge.room(limit), bound);
        }
        Ok(())
    }

    fn narrow_v1<'a>(
        &mut self,
        reader: &mut Reader<'a>,
        tree: Tree<'a>,
        shows_root: bool,
    ) -> Result<()> {
        // Only `memory.stat` tells of hidden ancestors. It is costly, so it is read once.
        let own_stat = match shows_root {
            true => None,
            false => reader.level(tree, 0).read(v1::MEMORY_STAT)?,
        };
        let stat_of = |up| own_stat.as_ref().filter(|_| up == 0);
        let (mut visible, mut top) = ([Limit::Max; 2], 0);
        for up in tree.limiting_levels(shows_root) {
            let mut files = reader.level(tree, up);
            let memory = files.read(v1::MEMORY_LIMIT_IN_BYTES)?;
            top = memory.map_or(top, |_| up);
            // The limit with swap is never below the one without.
            let Some(memory @ Limit::Value(_)) = memory else {
                continue;
            };
            // Before Linux 5.11 a cgroup could leave its descendants out of its account.
            if up > 0 && files.read(v1::MEMORY_USE_HIERARCHY)? == Some(false) {
                break;
            }
            let with_swap = files
                .read(v1::MEMORY_MEMSW_LIMIT_IN_BYTES)?
                .unwrap_or(Limit::Max);
            visible = [visible[0].min(memory), visible[1].min(with_swap)];
            let bound = |setting| Bound::at(setting, tree, Some(up));
            self.weigh_v1(&mut files, [memory, with_swap], stat_of(up), bound)?;
        }

        let Some(stat) = &own_stat else {
            return Ok(());
        };
        let inherited = [
            stat.hierarchical_memory_limit(),
            stat.hierarchical_memsw_limit(),
        ];
        all_or_error(&reader.level(tree, 0), &inherited[..1], stat.first_error())?;
        let hidden = [0, 1].map(|i| {
            inherited[i]
                .filter(|&it| it < visible[i])
                .unwrap_or(Limit::Max)
        });
        // The hidden cgroup uses at least what the highest visible one does.
        let bound = |setting| Bound::at(setting, tree, None);
        self.weigh_v1(&mut reader.level(tree, top), hidden, stat_of(top), bound)
    }

    /// Holds a limit on memory, and one on memory with swap, against the usage in `files`.
    fn weigh_v1(
        &mut self,
        files: &mut Files<'_>,
        limits: [Limit; 2],
        stat: Option<&v1::MemoryStat>,
        bound: impl Fn(Setting) -> Bound,
    ) -> Result<()> {
        const COUNTERS: [(Setting, File<u64>); 2] = [
            (Setting::MemoryMax, v1::MEMORY_USAGE_IN_BYTES),
            (Setting::MemoryAndSwap, v1::MEMORY_MEMSW_USAGE_IN_BYTES),
        ];
        let mut known_clean = None;
        for (limit, (setting, counter)) in limits.into_iter().zip(COUNTERS) {
            let Limit::Value(limit) = limit else {
                continue;
            };
            self.limit.lower(limit, || bound(setting));
            let usage = files.require(counter)?;
            if self.could_bind(limit, usage) {
                let clean = known_clean.map_or_else(|| clean_v1(files, stat), Ok)?;
                known_clean = Some(clean);
                self.available
                    .lower(Charge { usage, clean }.room(limit), || bound(setting));
            }
        }
        Ok(())
    }

    /// Whether a level needs its `memory.stat` read: page cache can only add to its room.
    fn could_bind(&self, limit: u64, usage: u64) -> bool {
        limit.saturating_sub(usage) < self.available.value
    }
}

fn limit_v2(files: &mut Files<'_>) -> Result<Option<(u64, Setting)>> {
    let max = files.read(v2::MEMORY_MAX)?.unwrap_or(Limit::Max);
    let high = files.read(v2::MEMORY_HIGH)?.unwrap_or(Limit::Max);
    let setting = if high < max {
        Setting::MemoryHigh
    } else {
        Setting::MemoryMax
    };
    Ok(max.min(high).value().map(|limit| (limit, setting)))
}

/// The bytes that are charged to a cgroup, and how many of them are clean page cache.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub(super) usage: u64,
    pub(super) clean: u64,
}

impl Charge {
    pub(super) fn read_v2(files: &mut Files<'_>, usage: u64) -> Result<Self> {
        clean_v2(files).map(|clean| Self { usage, clean })
    }

    /// The two come from different files, so the part may exceed the whole.
    pub(super) fn unreclaimable(self) -> u64 {
        self.usage.saturating_sub(self.clean)
    }

    /// Usage may stand above `memory.high`, which leaves no room.
    pub(super) fn room(self, limit: u64) -> u64 {
        limit.saturating_sub(self.unreclaimable())
    }
}

fn clean_v2(files: &mut Files<'_>) -> Result<u64> {
    let Some(stat) = files.read(v2::MEMORY_STAT)? else {
        return Ok(0);
    };
    let figures = [
        stat.active_file(),
        stat.inactive_file(),
        stat.file_dirty(),
        stat.file_writeback(),
    ];
    clean(files, figures, stat.first_error())
}

fn clean_v1(files: &mut Files<'_>, stat: Option<&v1::MemoryStat>) -> Result<u64> {
    let of = |stat: &v1::MemoryStat, files: &Files<'_>| {
        let figures = [
            stat.total_active_file(),
            stat.total_inactive_file(),
            stat.total_dirty(),
            stat.total_writeback(),
        ];
        clean(files, figures, stat.first_error())
    };
    match stat {
        Some(stat) => of(stat, files),
        None => files
            .read(v1::MEMORY_STAT)?
            .map_or(Ok(0), |stat| of(&stat, files)),
    }
}

/// The page cache that the kernel can drop without writing it.
///
/// `file` would include shared memory and locked pages, which the two lists of file pages do not.
/// The active list counts too: reclaim works through it before it kills.
fn clean(files: &Files<'_>, figures: [Option<u64>; 4], bad_line: Option<&Error>) -> Result<u64> {
    all_or_error(files, &figures, bad_line)?;
    let [active, inactive, dirty, writeback] = figures.map(|bytes| bytes.unwrap_or(0));
    Ok(active
        .saturating_add(inactive)
        .saturating_sub(dirty.saturating_add(writeback)))
}

/// Fails if a figure is missing from a file with a bad line, which may be that figure's.
fn all_or_error<T>(
    files: &Files<'_>,
    figures: &[Option<T>],
    bad_line: Option<&Error>,
) -> Result<()> {
    match bad_line {
        Some(error) if figures.iter().any(Option::is_none) => Err(files.name(error.clone())),
        _ => Ok(()),
    }
}
