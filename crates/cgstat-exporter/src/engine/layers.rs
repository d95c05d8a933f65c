//! Measures containers' writable layers on a thread of its own. A scrape takes the last result.

use std::collections::{HashMap, HashSet};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cgstat::Device;
use nix::fcntl::AtFlags;
use nix::sys::stat::{FileStat, SFlag, fstat, fstatat, major, minor};
use nix::sys::statvfs::fstatvfs;

use crate::host::{Fault, FaultLog, HostDir, optional, space_of};
use crate::lock::lock;
use crate::model::{Layer, Space};

/// A scrape that finds a result older than this asks for a new one.
const MAX_AGE: Duration = Duration::from_secs(60);
/// The thread rests for this many times as long as it has worked.
const REST_FACTOR: u32 = 9;
const ENTRIES_BETWEEN_RESTS: u64 = 1024;
const BLOCK_BYTES: u64 = 512;
/// What a walk may keep of one layer: paths of directories that it has yet to list, and inodes of
/// files with several names.
const MAX_KEPT_BYTES: usize = 32 << 20;
/// What each of those takes beside its path, at most.
const KEPT_ENTRY_BYTES: usize = 32;

/// The device that a layer is on, and the space that it takes there.
type Usage = (Device, Space);

#[derive(Default)]
struct Measurement {
    usage: Option<Usage>,
    /// `None` while the layer waits for the thread.
    finished: Option<Instant>,
}

type Results = Mutex<HashMap<Arc<Layer>, Measurement>>;

pub struct Layers {
    results: Arc<Results>,
    requests: Sender<Arc<Layer>>,
}

impl Layers {
    pub fn start(faults: FaultLog) -> Option<Self> {
        let (requests, queue) = channel();
        let results = Arc::<Results>::default();
        let shared = results.clone();
        let thread = std::thread::Builder::new().name("layers".into());
        match thread.spawn(move || serve(&queue, &shared, &faults)) {
            Ok(_) => Some(Self { results, requests }),
            Err(error) => {
                log::warn!("writable layers are not measured: cannot start a thread: {error}");
                None
            }
        }
    }

    pub fn usage(&self, layer: &Arc<Layer>) -> Option<Usage> {
        let mut results = lock(&self.results);
        let is_new = !results.contains_key(layer);
        let measurement = results.entry(layer.clone()).or_default();
        if is_new
            || measurement
                .finished
                .take_if(|at| at.elapsed() >= MAX_AGE)
                .is_some()
        {
            // The thread ends only once the sender is dropped.
            let _ = self.requests.send(layer.clone());
        }
        measurement.usage
    }
}

fn serve(queue: &Receiver<Arc<Layer>>, results: &Results, faults: &FaultLog) {
    let mut since_sweep = 0;
    for layer in queue {
        let root = layer.root.display();
        let usage = faults.check(
            measure(&layer, MAX_KEPT_BYTES),
            format_args!("a writable layer in {root}"),
        );
        let mut results = lock(results);
        let measurement = results.entry(layer).or_default();
        measurement.finished = Some(Instant::now());
        if !usage.is_err_and(Fault::is_transient) {
            measurement.usage = usage.unwrap_or_default();
        }
        // A sweep after each layer would cost the square of their number.
        since_sweep += 1;
        if since_sweep < results.len() / 2 {
            continue;
        }
        since_sweep = 0;
        // Forgets layers that no container refers to and that no scrape has asked about of late.
        results.retain(|layer, measurement| {
            Arc::strong_count(layer) > 1
                || measurement
                    .finished
                    .is_none_or(|at| at.elapsed() < MAX_AGE * 10)
        });
    }
}

/// Counts as `du -x` does. Only the layer and one directory in it are open at a time.
fn measure(layer: &Layer, max_kept_bytes: usize) -> Result<Usage, Fault> {
    let top = HostDir::open(&layer.root)?.child(&layer.path)?;
    let top_stat = fstat(&top)?;
    let stats = fstatvfs(top.as_fd())?;
    let device = Device::new(major(top_stat.st_dev) as u32, minor(top_stat.st_dev) as u32);
    let mut walk = Walk {
        bytes: 0,
        inodes: 0,
        linked: HashSet::new(),
        working_since: Instant::now(),
    };
    walk.count(&top_stat);
    let mut pending = vec![Vec::from(*b".")];
    let mut path_bytes = pending[0].len();
    while let Some(path) = pending.pop() {
        path_bytes -= path.len();
        // The container goes on working: it may remove a directory, or put a symlink in its place.
        let dir = match top.child(&path) {
            Err(Fault::Missing | Fault::Irregular) => continue,
            dir => dir?,
        };
        let mut failure = None;
        optional(dir.for_each_name(|name| {
            if path_bytes + (pending.len() + walk.linked.len()) * KEPT_ENTRY_BYTES > max_kept_bytes
            {
                return failure = Some(Fault::TooLarge);
            }
            match fstatat(&dir, name, AtFlags::AT_SYMLINK_NOFOLLOW).map_err(Fault::from) {
                Ok(stat) if stat.st_dev == top_stat.st_dev => {
                    walk.count(&stat);
                    if is_dir(&stat) {
                        path_bytes += path.len() + 1 + name.len();
                        pending.push([&path, &b"/"[..], name].concat());
                    }
                }
                Ok(_) | Err(Fault::Missing) => {}
                Err(fault) => failure = Some(fault),
            }
        }))?;
        failure.map_or(Ok(()), Err)?;
        if path.len() > nix::libc::PATH_MAX as usize {
            return Err(Fault::TooLarge);
        }
    }
    walk.rest();
    let space = Space {
        used_bytes: Some(walk.bytes),
        limit_bytes: space_of(&stats).limit_bytes,
        inodes: Some(walk.inodes),
        free_inodes: None,
    };
    Ok((device, space))
}

fn is_dir(stat: &FileStat) -> bool {
    stat.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFDIR.bits()
}

struct Walk {
    bytes: u64,
    inodes: u64,
    /// Files with several names, which count once.
    linked: HashSet<nix::libc::ino_t>,
    working_since: Instant,
}

impl Walk {
    fn count(&mut self, stat: &FileStat) {
        if stat.st_nlink > 1 && !is_dir(stat) && !self.linked.insert(stat.st_ino) {
            return;
        }
        self.bytes = self
            .bytes
            .saturating_add((stat.st_blocks as u64).saturating_mul(BLOCK_BYTES));
        self.inodes += 1;
        if self.inodes.is_multiple_of(ENTRIES_BETWEEN_RESTS) {
            self.rest();
        }
    }

    fn rest(&mut self) {
        std::thread::sleep(self.working_since.elapsed() * REST_FACTOR);
        self.working_since = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_walk_keeps_no_more_than_its_limit() {
        let root = tempfile::TempDir::new().unwrap();
        for name in 0..100 {
            let file = root.path().join(format!("linked/{name}"));
            for dir in ["linked".into(), format!("wide/{name}")] {
                fs::create_dir_all(root.path().join(dir)).unwrap();
            }
            fs::write(&file, "").unwrap();
            fs::hard_link(&file, file.with_extension("again")).unwrap();
        }
        for path in ["wide", "linked"] {
            let (root, path) = (root.path().into(), path.into());
            let layer = Layer { root, path };
            let inodes = |limit| measure(&layer, limit).map(|(_, space)| space.inodes);
            assert_eq!(inodes(10_000), Ok(Some(101)));
            assert_eq!(inodes(1000), Err(Fault::TooLarge));
        }
    }
}
