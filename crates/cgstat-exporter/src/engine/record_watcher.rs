//! Catches the exits of Docker's containers between scrapes.
//!
//! Docker's record has the exit code only until the container starts again, which may be 100 ms
//! later. So a thread reads each record as soon as it is replaced. Podman keeps the code itself.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use rustix::fs::inotify::{ReadFlags, WatchFlags};

use crate::host::{Fault, HostDir, Inotify, Purpose, Unwatched, Watch, WatchBudget};
use crate::lock::lock;
use crate::model::{ContainerId, LastExit, Metadata, Origin, RunState};
use crate::runtimes::exit_record;
use crate::telemetry::{Telemetry, Topic};

/// The most containers made since the last scrape that are watched.
const MAX_NEW: usize = 1024;
/// The most that are watched, in case they start, of those that neither run nor restart.
const MAX_IDLE: usize = 128;
const SOURCE: &str = "watches";

/// Does nothing until it is told to serve.
#[derive(Default)]
pub struct RecordWatcher {
    means: Option<(Arc<WatchBudget>, Arc<Telemetry>)>,
    /// Shared with the thread, which starts once Docker has been found.
    records: Option<Arc<Mutex<Records>>>,
    /// In this scrape: how many idle containers are watched, and what has kept one that runs from it.
    idle: usize,
    lack: Option<Lack>,
    /// The budget may need a scrape to make room.
    was_lacking: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lack {
    Instance,
    Thread,
    Room,
    Permission,
}

struct Records {
    inotify: Inotify,
    stores: Vec<(Arc<Origin>, Result<Watch, Unwatched>)>,
    containers: HashMap<ContainerId, Followed>,
    by_watch: HashMap<Watch, ContainerId>,
    scrape: u64,
    /// How many containers the last scrape left.
    settled: usize,
}

struct Followed {
    origin: Arc<Origin>,
    watch: Result<Watch, Unwatched>,
    exit: Option<LastExit>,
    /// The last that exported it, or the first that could have.
    scrape: u64,
}

impl RecordWatcher {
    pub fn serve(&mut self, budget: &Arc<WatchBudget>, telemetry: &Arc<Telemetry>) {
        self.means = Some((budget.clone(), telemetry.clone()));
    }

    pub fn start_scrape<'a>(&mut self, origins: impl Iterator<Item = &'a Arc<Origin>>) {
        (self.idle, self.lack) = (0, None);
        let Some((budget, telemetry)) = self.means.as_ref().filter(|it| !it.0.is_off()) else {
            return;
        };
        let mut origins = origins.filter(|it| exit_record(it).is_some()).peekable();
        if self.records.is_none() && origins.peek().is_some() {
            let started = start(budget, telemetry);
            (self.lack, self.records) = (started.as_ref().err().copied(), started.ok());
        }
        if let Some(records) = &self.records {
            let records = &mut *lock(records);
            records.scrape += 1;
            origins.for_each(|origin| records.watch_store(origin));
        }
    }

    /// Keeps a container watched for another scrape, and gives the last exit that was caught.
    pub fn follow(&mut self, id: ContainerId, metadata: &Metadata) -> Option<LastExit> {
        let origin = metadata
            .origin
            .as_ref()
            .filter(|it| exit_record(it).is_some())?;
        let records = &mut *lock(self.records.as_ref()?);
        let state = metadata.life?.state;
        let is_idle = !(state.has_process() || state == RunState::Restarting);
        if is_idle {
            self.idle += 1;
            // Those that run must find room.
            let is_spare = || records.inotify.budget().room(Purpose::Records) > MAX_IDLE;
            if self.idle > MAX_IDLE || !(records.containers.contains_key(&id) || is_spare()) {
                return records.containers.get(&id)?.exit;
            }
        }
        match records.watch(id, origin) {
            Err(Unwatched::NoRoom) if !is_idle => self.lack = Some(Lack::Room),
            Err(Unwatched::Refused) if !is_idle => self.lack = Some(Lack::Permission),
            _ => {}
        }
        records.containers.get(&id)?.exit
    }

    pub fn finish_scrape(&mut self) {
        let Some((budget, telemetry)) = &self.means else {
            return;
        };
        if let Some(records) = &self.records {
            lock(records).forget_unexported();
        }
        budget.set_short(Purpose::Records, self.lack == Some(Lack::Room));
        let has_lasted = std::mem::replace(&mut self.was_lacking, self.lack.is_some());
        let why = match self.lack.filter(|_| has_lasted) {
            None => return telemetry.missing.clear(Topic::State, SOURCE),
            Some(Lack::Instance) => {
                "there is no inotify instance; raise fs.inotify.max_user_instances"
            }
            Some(Lack::Thread) => {
                "a thread could not be started; raise the exporter's limit on tasks"
            }
            Some(Lack::Room) => {
                "there are too few inotify watches; raise --max-watches, fs.inotify.max_user_watches or the exporter's memory limit"
            }
            Some(Lack::Permission) => {
                "their folders cannot be watched; mount /proc, and give the exporter CAP_DAC_READ_SEARCH"
            }
        };
        let message = format_args!(
            "containers that restart between scrapes may have no last exit code: {why}"
        );
        telemetry.missing.report(Topic::State, SOURCE, message);
    }
}

impl Drop for RecordWatcher {
    fn drop(&mut self) {
        self.records = None;
        if let Some((budget, _)) = &self.means {
            budget.ring(Purpose::Records);
        }
    }
}

/// The thread ends when the records have been dropped.
fn start(
    budget: &Arc<WatchBudget>,
    telemetry: &Arc<Telemetry>,
) -> Result<Arc<Mutex<Records>>, Lack> {
    let inotify = Inotify::new(budget, Purpose::Records, telemetry).ok_or(Lack::Instance)?;
    let waiter = inotify.waiter();
    let records = Arc::new(Mutex::new(Records {
        inotify,
        stores: Vec::new(),
        containers: HashMap::new(),
        by_watch: HashMap::new(),
        scrape: 0,
        settled: 0,
    }));
    let shared: Weak<_> = Arc::downgrade(&records);
    let run = move || {
        while shared.upgrade().map(|it| lock(&it).catch_up()).is_some() {
            waiter.wait(None);
        }
    };
    let thread = thread::Builder::new().name("records".into());
    thread.spawn(run).map_err(|_| Lack::Thread)?;
    Ok(records)
}

fn open(origin: &Origin) -> Result<HostDir, Fault> {
    HostDir::open(&origin.root)?.child(origin.dir.as_os_str().as_encoded_bytes())
}

impl Records {
    /// A container may be made, fail and start again before any scrape has seen it.
    fn watch_store(&mut self, origin: &Arc<Origin>) {
        let known = self.stores.iter().position(|it| Arc::ptr_eq(&it.0, origin));
        let position = known.unwrap_or_else(|| {
            self.stores.push((origin.clone(), Err(Unwatched::Absent)));
            self.stores.len() - 1
        });
        let watch = &mut self.stores[position].1;
        if matches!(watch, Err(Unwatched::Absent | Unwatched::NoRoom))
            && let Ok(dir) = open(origin)
        {
            let mask = WatchFlags::CREATE | WatchFlags::MOVED_TO;
            *watch = self.inotify.add((&dir, ""), mask, None);
        }
    }

    fn watch(&mut self, id: ContainerId, origin: &Arc<Origin>) -> Result<Watch, Unwatched> {
        let followed = self.containers.entry(id).or_insert_with(|| Followed {
            origin: origin.clone(),
            watch: Err(Unwatched::Absent),
            exit: None,
            scrape: 0,
        });
        followed.scrape = self.scrape;
        if !matches!(followed.watch, Err(Unwatched::Absent | Unwatched::NoRoom)) {
            return followed.watch;
        }
        if self.inotify.budget().room(Purpose::Records) == 0 {
            return Err(Unwatched::NoRoom);
        }
        let folder = open(origin).and_then(|store| store.child(id.hex()));
        let folder = folder.map_err(|_| Unwatched::Absent)?;
        followed.watch = self.inotify.add((&folder, ""), WatchFlags::MOVED_TO, None);
        let watch = followed.watch?;
        self.by_watch.insert(watch, id);
        // The record may have been replaced just before.
        followed.read(&id);
        Ok(watch)
    }

    /// One that the thread found during this scrape is given until the next.
    fn forget_unexported(&mut self) {
        let scrape = self.scrape;
        for (_, followed) in self.containers.extract_if(|_, it| it.scrape + 1 < scrape) {
            if let Ok(watch) = followed.watch {
                self.by_watch.remove(&watch);
                self.inotify.remove(watch);
            }
        }
        self.settled = self.containers.len();
        self.containers.shrink_to(self.settled * 2);
        self.by_watch.shrink_to(self.settled * 2);
    }

    /// Handles one buffer of events, so that a scrape never waits long for the lock.
    fn catch_up(&mut self) {
        let (mut changed, mut made, mut lost) = (HashSet::new(), Vec::new(), Vec::new());
        self.inotify.read(|event| match event.watch {
            None => changed.extend(self.containers.keys().copied()),
            Some(watch) if event.mask.contains(ReadFlags::IGNORED) => lost.push(watch),
            Some(watch) => match self.by_watch.get(&watch) {
                Some(&id)
                    if (self.containers.get(&id)).is_some_and(|it| it.is_record(event.name)) =>
                {
                    changed.insert(id);
                }
                Some(_) => {}
                None => {
                    let store = self.stores.iter().find(|store| store.1 == Ok(watch));
                    made.extend(ContainerId::parse(event.name).zip(store.map(|it| it.0.clone())));
                }
            },
        });
        for id in changed {
            if let Some(followed) = self.containers.get_mut(&id) {
                followed.read(&id);
            }
        }
        for watch in lost {
            self.lose(watch).and_then(|id| self.containers.remove(&id));
        }
        for (id, origin) in made {
            if self.containers.len() < self.settled + MAX_NEW
                && self.watch(id, &origin) == Err(Unwatched::Absent)
            {
                self.containers.remove(&id);
            }
        }
        for _ in 0..self.inotify.budget().excess(Purpose::Records) {
            self.inotify.remove_newest().and_then(|it| self.lose(it));
        }
    }

    /// Notes that a watch has gone, and says which container's it was.
    fn lose(&mut self, watch: Watch) -> Option<ContainerId> {
        for store in self.stores.iter_mut().filter(|it| it.1 == Ok(watch)) {
            store.1 = Err(Unwatched::Absent);
        }
        let id = self.by_watch.remove(&watch)?;
        self.containers.get_mut(&id)?.watch = Err(Unwatched::Absent);
        Some(id)
    }
}

impl Followed {
    fn is_record(&self, file: &[u8]) -> bool {
        exit_record(&self.origin).is_some_and(|record| record.file.as_bytes() == file)
    }

    /// A record that cannot be read is reported by the scrape that reads it too.
    fn read(&mut self, id: &ContainerId) {
        let Some(record) = exit_record(&self.origin) else {
            return;
        };
        let exit = open(&self.origin).and_then(|store| (record.read)(&store, id));
        if let Some(exit) = exit.ok().filter(|exit| exit.reason.is_some()) {
            self.exit = Some(exit.or_seen(self.exit.as_slice()));
        }
    }
}
