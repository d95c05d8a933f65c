//! Divides the exporter's own memory limit. Cgroups come first, then watches, then held files.
//!
//! What cgroups take is worked out from the last collection rather than read from the kernel. The
//! kernel's figure includes what the allocator keeps for reuse and what other processes in our
//! cgroup use, and leaving cgroups out would lower neither.

use crate::metrics::{Collector, Snapshot, Standing, Subject};
use crate::page::page_bytes;

/// The program's code, stacks and buffers.
const FIXED_BYTES: usize = 6 << 20;
/// Of the rest, one part in this many is left for connections, exits and errors of estimate.
const MARGIN: usize = 5;
/// One being filled, and two that are still being read by a pair of Prometheus servers.
const SNAPSHOTS: usize = 3;
/// A cgroup's node and identity, and a workload's history, beside their text.
const CGROUP_BYTES: usize = 640;
const HEAD_BYTES: usize = 1024;
/// A workload's windows, and the sampler's record of its files.
const PEAKS_BYTES: usize = 1024;
/// A container with as many labels as it may have, which are kept plain, and escaped for its
/// cgroup and for its state.
const LARGEST_CGROUP_BYTES: usize = 104 << 10;
const SMALLEST_CGROUP_BYTES: usize = 2 << 10;
/// A workload with the usual samples, without its text.
const USUAL_CGROUP_BYTES: usize = 4 << 10;
/// Each collection may multiply the cgroups by this much on the strength of their average.
const MAX_GROWTH: usize = 8;
/// After a slow one it is less, so that some scrapes are answered while the tree comes in.
const SLOW_GROWTH: usize = 2;
/// The kernel's mark and the inode that it pins, and our own record of it.
const WATCH_BYTES: usize = 1280;
/// Beside its page: the kernel's records of the open file, and its inode.
const HELD_FILE_BYTES: usize = 1400;
/// Stopped containers may take one part in this many, so that they never push out running ones.
const STOPPED_SHARE: usize = 8;
const MAX_FILES_A_CGROUP: usize = 24;

#[derive(Default)]
pub struct Memory {
    /// What may be divided. `None` without a limit.
    usable: Option<usize>,
    last: Use,
    pub is_slow: bool,
}

/// What a collection took.
#[derive(Clone, Copy, Default)]
pub struct Use {
    pub cgroups: usize,
    pub bytes: usize,
    snapshot_bytes: usize,
}

impl Use {
    /// `cgroups` is the size of the tree, with those that have no series.
    pub fn of(snapshot: &Snapshot, cgroups: usize) -> Self {
        let subjects = snapshot.subjects().iter();
        // A container that is left out has no series, but keeps its identity and its history.
        let summary = &snapshot.summary;
        let text = subjects.map(text_bytes).sum::<usize>() + 2 * summary.left_out_bytes;
        let is_kept = |it: &&Standing| matches!(it, Standing::Head | Standing::Other);
        let histories = snapshot.standings().iter().filter(is_kept).count();
        let snapshot_bytes = snapshot.bytes();
        let has_peaks = snapshot.collectors().has(Collector::Peaks);
        let each = HEAD_BYTES + if has_peaks { PEAKS_BYTES } else { 0 };
        let records = cgroups * CGROUP_BYTES + histories * each + summary.left_out * HEAD_BYTES;
        Self {
            cgroups,
            bytes: records + text + SNAPSHOTS * snapshot_bytes,
            snapshot_bytes,
        }
    }

    /// A little more than the average cgroup takes.
    fn per_cgroup(&self) -> usize {
        (self.bytes / self.cgroups.max(1) * 9 / 8).max(SMALLEST_CGROUP_BYTES)
    }
}

/// Labels are kept escaped in the subject, and plain in its identity.
fn text_bytes(subject: &Subject) -> usize {
    // The subject of a running container's state has the identity of its cgroup's.
    let is_second = subject.identity().is_head && !subject.path().starts_with(b"/");
    subject.bytes() * if is_second { 1 } else { 2 }
}

/// What the kernel may be asked to keep for us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelShare {
    pub watches: usize,
    pub held_files: usize,
}

/// The room for new cgroups in one walk. An average says nothing of labels, since plain cgroups may
/// all come before the containers, so each is charged for its own.
pub struct Intake {
    room: usize,
    /// This many containers are charged the most that one can take, which spares looking them up.
    unread: usize,
    /// What those that were admitted are likely to take.
    pub expected: usize,
}

impl Intake {
    /// `text` finds the bytes of a container's labels.
    pub fn admits(
        &mut self,
        path: &[u8],
        is_container: bool,
        text: impl FnOnce() -> usize,
    ) -> bool {
        let (mut expected, mut surety) = (USUAL_CGROUP_BYTES + 4 * path.len(), 0);
        if is_container && self.unread > 0 {
            (self.unread, surety) = (self.unread - 1, LARGEST_CGROUP_BYTES);
        } else if is_container && expected <= self.room {
            expected = USUAL_CGROUP_BYTES + 3 * text();
        }
        let left = self.room.checked_sub(expected + surety);
        self.room = left.unwrap_or(0);
        self.expected += left.map_or(0, |_| expected);
        left.is_some()
    }
}

impl Memory {
    /// `None` without a limit.
    pub fn intake(&self) -> Option<Intake> {
        let room = self.usable?.saturating_sub(self.last.bytes);
        Some(Intake {
            room,
            unread: room / 4 / LARGEST_CGROUP_BYTES,
            expected: 0,
        })
    }

    pub fn set_limit(&mut self, bytes: Option<u64>) {
        let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
        self.usable = bytes.map(|it| it.saturating_sub(FIXED_BYTES) / MARGIN * (MARGIN - 1));
    }

    pub fn is_limited(&self) -> bool {
        self.usable.is_some()
    }

    /// Returns the one before.
    pub fn record(&mut self, last: Use) -> Use {
        std::mem::replace(&mut self.last, last)
    }

    /// The most that the next collection may have. Their size is not known before they are read, so
    /// a large tree is taken in over several.
    pub fn cgroups(&self) -> usize {
        let (Some(usable), last) = (self.usable, self.last) else {
            return usize::MAX;
        };
        let room = usable.saturating_sub(last.bytes);
        let most = if last.bytes > usable + usable / 16 {
            // Leaving some out ends their series, so a small excess is borne.
            usable / last.per_cgroup()
        } else {
            let growth = if self.is_slow {
                SLOW_GROWTH
            } else {
                MAX_GROWTH
            };
            let by_average = (room / last.per_cgroup()).min(last.cgroups * (growth - 1));
            last.cgroups + by_average.max(room / LARGEST_CGROUP_BYTES)
        };
        most.max(1)
    }

    /// The most stopped containers, given the text of the labels of each of the last ones.
    pub fn stopped_containers(&self, average_text: Option<usize>) -> usize {
        // What is remembered of one of Podman's has its labels too.
        let each = average_text.map_or(LARGEST_CGROUP_BYTES, |text| 3 * text + 2 * HEAD_BYTES);
        (self.usable).map_or(usize::MAX, |usable| (usable / STOPPED_SHARE / each).max(1))
    }

    /// For a tree of `cgroups`, of which the new ones take at least `new_bytes`. `resident` is the heap as the kernel counts it.
    pub fn kernel_share(
        &self,
        (cgroups, new_bytes): (usize, usize),
        resident: usize,
        wanted: KernelShare,
    ) -> KernelShare {
        let Some(usable) = self.usable else {
            let watches = usize::MAX;
            return KernelShare { watches, ..wanted };
        };
        let new = cgroups.saturating_sub(self.last.cgroups);
        let spare = usable.saturating_sub(self.last.bytes.max(resident));
        let spare = spare.saturating_sub(new_bytes.max(new * self.last.per_cgroup()));
        // New cgroups are watched as they come, between scrapes, so there must be room for them.
        let for_watches = wanted.watches.saturating_mul(WATCH_BYTES * 5 / 4);
        let for_files = (spare - spare / 8).saturating_sub(for_watches);
        // Files can wait for the next scrape, when it is known what the new cgroups take.
        let for_files = for_files.saturating_sub(new.saturating_mul(LARGEST_CGROUP_BYTES));
        let file_bytes = page_bytes() + HELD_FILE_BYTES;
        let held_files = (for_files / file_bytes).min(wanted.held_files);
        let held_bytes = held_files.min(cgroups * MAX_FILES_A_CGROUP) * file_bytes;
        KernelShare {
            watches: (spare - held_bytes) / WATCH_BYTES,
            held_files,
        }
    }

    /// What clients that are still reading may pin between them.
    pub fn room_for_readers(&self, kernel: KernelShare) -> Option<usize> {
        let pinned =
            kernel.watches * WATCH_BYTES + kernel.held_files * (page_bytes() + HELD_FILE_BYTES);
        let usable = self.usable?;
        let spare = usable.saturating_sub(self.last.bytes + pinned);
        // Readers have buffers too, which come out of the margin.
        Some((SNAPSHOTS - 1) * self.last.snapshot_bytes + spare + usable / MARGIN / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::config::Config;
    use crate::engine::scraper::Scraper;
    use crate::telemetry::Telemetry;

    const LIMIT: usize = 256 << 20;

    /// Collects a tree of equal cgroups until nothing changes. Gives how many of them fit, and the
    /// share of the kernel's that is in use.
    fn settle(memory: &mut Memory, tree: usize, each: usize) -> (usize, KernelShare) {
        let mut settled = None;
        for _ in 0..12 {
            let cgroups = tree.min(memory.cgroups());
            let wanted = KernelShare {
                watches: 3 * cgroups,
                held_files: 4551,
            };
            let mut share = memory.kernel_share((cgroups, 0), 0, wanted);
            share.watches = share.watches.min(wanted.watches);
            let bytes = cgroups * each;
            let pinned = share.watches * WATCH_BYTES + share.held_files * (page_bytes() + 1400);
            assert!(FIXED_BYTES + bytes + pinned < LIMIT, "{tree} of {each}");
            memory.record(Use {
                cgroups,
                bytes,
                snapshot_bytes: 0,
            });
            settled = Some((cgroups, share));
        }
        settled.unwrap()
    }

    fn limited() -> Memory {
        let mut memory = Memory::default();
        memory.set_limit(Some(LIMIT as u64));
        memory
    }

    #[test]
    fn files_go_first_then_watches_then_cgroups_and_all_come_back() {
        let memory = &mut limited();
        let mut given_up = |tree| {
            let (cgroups, share) = settle(memory, tree, 4096);
            [
                share.held_files < 4551,
                share.watches < 3 * cgroups,
                cgroups < tree,
            ]
        };
        assert_eq!(given_up(1_000), [false, false, false]);
        assert_eq!(given_up(22_000), [true, false, false]);
        assert_eq!(given_up(40_000), [true, true, false]);
        assert_eq!(given_up(100_000), [true, true, true]);
        assert_eq!(given_up(1_000), [false, false, false]);
    }

    #[test]
    fn cgroups_of_any_size_fill_the_limit_without_passing_it() {
        for each in [2048, 10_000, LARGEST_CGROUP_BYTES] {
            let (cgroups, _) = settle(&mut limited(), 1_000_000, each);
            assert!(cgroups * each > LIMIT * 7 / 10, "{cgroups} of {each}");
        }
    }

    #[test]
    fn containers_are_charged_for_their_labels_whatever_came_before() {
        let mut memory = limited();
        settle(&mut memory, 3_000, 2048);
        let mut intake = memory.intake().unwrap();
        let offered = (0..20_000).filter(|_| intake.admits(b"/docker/a", true, || 30_000));
        let bytes = offered.count() * (USUAL_CGROUP_BYTES + 90_000);
        assert!((LIMIT * 6 / 10..LIMIT * 8 / 10).contains(&bytes), "{bytes}");
    }

    #[test]
    fn a_container_that_is_left_out_is_charged_for_what_is_kept_of_it() {
        let (root, id) = (tempfile::tempdir().unwrap(), "1".repeat(64));
        let labels = Vec::from_iter((0..20).map(|it| format!(r#""l{it}": "{:500}""#, "")));
        let labels = labels.join(",");
        for (file, text) in [
            ("sys/fs/cgroup/cgroup.controllers".into(), String::new()),
            (format!("sys/fs/cgroup/docker/{id}/cpu.stat"), String::new()),
            (
                format!("var/lib/docker/containers/{id}/config.v2.json"),
                format!(r#"{{"Name": "/web", "Config": {{"Labels": {{{labels}}}}}}}"#),
            ),
        ] {
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        let bytes = |pattern: &str| {
            let mut config = Config {
                rootfs: Some(root.path().into()),
                ..Config::default()
            };
            config.runtimes.containers.exclude.names = vec!["web".into()];
            config.selection.exclude = vec![pattern.into()];
            let mut scraper = Scraper::new(config, 0, Telemetry::new().unwrap().into()).unwrap();
            Use::of(&scraper.collect().unwrap(), 0).bytes
        };
        let charged = bytes("/other") - bytes("/docker/*");
        assert!((20_000..30_000).contains(&charged), "{charged}");
    }

    #[test]
    fn a_slow_collection_is_only_doubled() {
        let mut memory = limited();
        settle(&mut memory, 4_000, 4096);
        assert_eq!(memory.cgroups(), 32_000);
        memory.is_slow = true;
        assert_eq!(memory.cgroups(), 8_000);
    }

    #[test]
    fn stopped_containers_take_a_small_share() {
        let counts = [None, Some(2_000), Some(30_000)].map(|it| limited().stopped_containers(it));
        assert_eq!(counts, [246, 3257, 284]);
    }

    #[test]
    fn cgroups_that_have_grown_are_left_out_but_never_the_root() {
        let mut memory = limited();
        let (cgroups, _) = settle(&mut memory, 100_000, 4096);
        memory.last.bytes *= 2;
        assert!((cgroups / 3..=cgroups / 2).contains(&memory.cgroups()));
        memory.set_limit(Some(1));
        assert_eq!(memory.cgroups(), 1);
    }
}
