//! What is remembered of one path: the cgroups that have been there of late, and how they ended.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::tally::{MAX_DELAY, Member, Tally};
use crate::clock::{self, Step};
use crate::engine::peaks::{Sampler, Track};
use crate::metrics::Subject;
use crate::model::{Allowance, Count, Counts, Exit, Inode, Peaks, Usage, WorkloadKind};

pub const RETENTION: Duration = Duration::from_secs(5 * 60);
/// The watcher and the scrapes may each be a restart ahead of the other.
const MAX_RUNS: usize = 3;
/// Beyond this many killed runs of one path, the oldest two are added together.
pub const MAX_KILLED_RUNS: usize = 64;
/// Scrapes forget inner cgroups that have gone. Without scrapes, the watcher adds only this many.
const MAX_INNER_CGROUPS: usize = 4096;

/// One look at a workload, or at a cgroup that is in none.
pub struct Sighting<'a> {
    pub subject: &'a Subject,
    pub inode: Inode,
    /// Steady Unix seconds.
    pub started: Option<u64>,
    pub members: &'a [Member],
    pub usage: Usage,
    pub allowance: Allowance,
    /// Nothing of this was read earlier.
    pub read_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SeenBy {
    Scrape,
    /// The watcher saw the cgroup, or one inside it, gain a process.
    Start,
    /// The watcher saw the cgroup, or one inside it, lose its last process.
    End,
}

pub struct History {
    /// The most complete identity that the path has had.
    pub subject: Subject,
    /// A workload is below it, or ended there in the last five minutes, so it is no head itself.
    pub holds_workloads: bool,
    /// The kernel's total for its subtree then has kills that were another workload's.
    has_held_workloads: bool,
    /// Flags leave this container out, so only its identity is kept.
    pub is_left_out: bool,
    /// When anything was last known to be at the path.
    pub touched: Instant,
    /// Oldest first.
    runs: Vec<Run>,
    next_serial: u32,
    /// The kills of runs that have been dropped, which a restart carries on from.
    carried_kills: u64,
    exits: Option<Box<Exits>>,
    /// Only for a workload. Its sampling ends when this is dropped.
    track: Option<Arc<Track>>,
}

/// One cgroup, from its creation to its removal.
#[derive(Default)]
struct Run {
    serial: u32,
    inode: Inode,
    started: Option<u64>,
    tally: Tally,
    usage: Usage,
    allowance: Allowance,
    last_read: Option<Instant>,
    was_scraped: bool,
    /// When it lost its last process, also as steady Unix time. `None` while it runs.
    ended: Option<(Instant, Duration)>,
    /// A scrape has found it removed.
    is_gone: bool,
}

struct Exits {
    latest: Exit,
    latest_run: (u32, Instant),
    /// The serial, end and kills of each run that had any, which a clean restart must not hide.
    killed: Vec<(u32, Instant, u64)>,
}

impl History {
    pub fn new(subject: Subject, now: Instant) -> Self {
        Self {
            subject,
            holds_workloads: false,
            has_held_workloads: false,
            is_left_out: false,
            touched: now,
            runs: Vec::new(),
            next_serial: 0,
            carried_kills: 0,
            exits: None,
            track: None,
        }
    }

    pub fn workload(&self) -> Option<WorkloadKind> {
        self.subject
            .identity()
            .workload()
            .filter(|_| !self.holds_workloads)
    }

    /// A former holder may have no identity yet, and is a head again.
    pub fn rules_out_head(&self) -> bool {
        self.holds_workloads || !(self.subject.identity().is_head || self.has_held_workloads)
    }

    /// Whether the kernel's totals for the subtree are all this path's own.
    fn owns_subtree(&self) -> bool {
        self.subject.identity().is_head && !self.has_held_workloads
    }

    /// Its exit goes, since the kills in it may be the workload's that has now been found.
    pub fn mark_holder(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.has_held_workloads, true) {
            self.exits = None;
        }
        (self.holds_workloads, self.touched, self.track) = (true, now, None);
    }

    /// Drops all that was counted. A container can be renamed into what is left out.
    pub fn leave_out(&mut self, now: Instant) {
        *self = Self {
            is_left_out: true,
            ..Self::new(self.subject.clone(), now)
        };
    }

    /// For a cgroup that was there just now.
    pub fn sample_with(&mut self, sampler: Option<&Sampler>) {
        match sampler.filter(|_| self.workload().is_some()) {
            Some(sampler) => {
                sampler.follow(self.track.get_or_insert_default(), self.subject.path());
            }
            None => self.track = None,
        }
    }

    pub fn track(&self) -> Option<&Track> {
        self.track.as_deref()
    }

    pub fn peaks(&self) -> Peaks {
        self.track().map_or_else(Peaks::default, Track::peaks)
    }

    /// Whether it has ended and has peaks. The sampler and a scrape may each be the first to know.
    pub fn has_last_peaks(&self) -> bool {
        let is_idle = self.track().is_some_and(Track::is_idle);
        let is_gone = self.runs.last().is_some_and(|run| run.is_gone);
        // Each login and cron job has a scope. The first sample alone, which gives no CPU peak,
        // says too little to be worth its series.
        let are_telling = || match self.workload() {
            Some(WorkloadKind::Scope) => self.peaks().microcores.is_some(),
            _ => self.peaks().has_any(),
        };
        (is_idle || is_gone) && are_telling()
    }

    pub fn learn(&mut self, subject: &Subject) {
        let (new, known) = (subject.identity(), self.subject.identity());
        if !std::ptr::eq(new, known) && (!new.is_head || new.unknowns() <= known.unknowns()) {
            self.subject = subject.clone();
        }
    }

    /// Returns the index of the run that was sighted.
    pub fn observe(&mut self, sighting: &Sighting<'_>, seen_by: SeenBy, now: Instant) -> usize {
        self.learn(sighting.subject);
        (self.touched, self.is_left_out) = (now, false);
        let index = self.find_run(sighting.inode, seen_by);
        let run = &mut self.runs[index];
        let before = (run.usage, run.tally.total(Count::OomKills, true));
        run.update(sighting, seen_by, now);

        let has_emptied = seen_by == SeenBy::End && sighting.members.iter().any(Member::is_head);
        let has_changed = before != (run.usage, run.tally.total(Count::OomKills, true));
        if has_emptied && (run.ended.is_none() || has_changed) {
            run.end(sighting.read_at);
        } else if seen_by == SeenBy::Start || seen_by == SeenBy::Scrape && run.is_gone {
            (run.ended, run.is_gone) = (None, false);
        }
        self.publish_exit(index);
        index
    }

    fn find_run(&mut self, inode: Inode, seen_by: SeenBy) -> usize {
        let is_same = |run: &Run| inode.is_known() && run.inode == inode;
        // Without both inodes, it is taken for the latest run that can still be meant.
        let may_be_same = |run: &Run| match inode.is_known() {
            true => !run.inode.is_known() && !run.is_gone,
            false => match seen_by {
                SeenBy::Scrape => !run.is_gone,
                SeenBy::Start => run.ended.is_none() && !run.is_gone,
                SeenBy::End => true,
            },
        };
        let mut runs = self.runs.iter();
        if let Some(index) = runs
            .clone()
            .rposition(is_same)
            .or_else(|| runs.rposition(may_be_same))
        {
            return index;
        }
        if self.runs.len() == MAX_RUNS {
            self.drop_oldest_run();
        }
        self.next_serial = self.next_serial.wrapping_add(1);
        self.runs.reserve_exact(1);
        self.runs.push(Run {
            serial: self.next_serial,
            ..Run::default()
        });
        self.runs.len() - 1
    }

    fn drop_oldest_run(&mut self) {
        let kills = self.runs.remove(0).kills(self.owns_subtree());
        self.carried_kills = self.carried_kills.saturating_add(kills);
    }

    /// Settles the runs that the scrape which began at `began` did not find. `found` has the
    /// inodes that it found anywhere, if cgroups can be renamed.
    pub fn sweep(&mut self, began: Instant, found: &HashSet<Inode>, now: Instant) {
        (self.runs).retain(|run| !(run.is_missing(began) && found.contains(&run.inode)));
        for index in 0..self.runs.len() {
            let run = &mut self.runs[index];
            if run.is_missing(began) {
                (run.is_gone, self.touched) = (true, now);
                // Where the watcher did not see it end, its exit has the last scrape's counters.
                if run.ended.is_none() && run.has_run() {
                    run.end(now);
                    self.publish_exit(index);
                }
            }
        }
        while let [oldest, _, ..] = &self.runs[..]
            && oldest.is_gone
            && oldest.last_read.is_none_or(|at| at + MAX_DELAY < now)
        {
            self.drop_oldest_run();
        }
        self.exits
            .take_if(|exits| !is_recent(exits.latest_run.1, now));
    }

    pub fn has_missing_run(&self, began: Instant) -> bool {
        self.runs.iter().any(|run| run.is_missing(began))
    }

    /// The inodes of the runs that the scrape found.
    pub fn found_inodes(&self, began: Instant) -> impl Iterator<Item = Inode> {
        let is_found = move |run: &&Run| run.inode.is_known() && run.last_read >= Some(began);
        self.runs.iter().filter(is_found).map(|run| run.inode)
    }

    /// Keeps the exit of a run that has ended up to date.
    fn publish_exit(&mut self, index: usize) {
        let (run, kind) = (&self.runs[index], self.workload());
        let Some((at, ended)) = run.ended else { return };
        let total = |count| run.tally.total(count, self.owns_subtree());
        let kills = run.kills(self.owns_subtree());
        // Sessions and other scopes end all the time, and are of interest only if they were killed.
        if kills == 0 && matches!(kind, None | Some(WorkloadKind::Scope)) {
            return;
        }
        let has_had_quota =
            total(Count::Periods) > Some(0) || total(Count::ThrottledNanoseconds) > Some(0);
        let throttled = total(Count::ThrottledNanoseconds).filter(|_| has_had_quota);
        let exit = Exit {
            ended,
            started: run.started,
            usage: run.usage,
            allowance: Allowance {
                cpus: run
                    .allowance
                    .cpus
                    .filter(|_| kind == Some(WorkloadKind::SlurmJob)),
                ..run.allowance
            },
            oom_kills: total(Count::OomKills),
            refused_forks: total(Count::RefusedForks),
            throttled: throttled.map(Duration::from_nanos),
        };
        let (latest, latest_run, killed) = (exit, (run.serial, at), Vec::new());
        let exits = (self.exits).get_or_insert_with(|| {
            Box::new(Exits {
                latest,
                latest_run,
                killed,
            })
        });
        if exits.latest_run.0 == run.serial || exits.latest_run.1 <= at {
            (exits.latest, exits.latest_run) = (latest, latest_run);
        }
        exits.killed.retain(|&(serial, ..)| serial != run.serial);
        exits
            .killed
            .extend((kills > 0).then_some((run.serial, at, kills)));
        if exits.killed.len() > MAX_KILLED_RUNS {
            let (.., kills) = exits.killed.remove(0);
            exits.killed[0].2 = exits.killed[0].2.saturating_add(kills);
        }
    }

    /// The latest exit of the last five minutes, with the kills of all of them.
    pub fn exit(&self, now: Instant) -> Option<Exit> {
        let exits = self
            .exits
            .as_ref()
            .filter(|it| is_recent(it.latest_run.1, now))?;
        let recent = exits
            .killed
            .iter()
            .filter(|&&(_, at, _)| is_recent(at, now));
        let kills = recent.map(|&(.., kills)| kills).reduce(u64::saturating_add);
        Some(Exit {
            oom_kills: kills.or(exits.latest.oom_kills),
            ..exits.latest
        })
    }

    /// A workload's count carries on over its restarts. Any other cgroup starts afresh, since a
    /// name that is used again need not mean the same thing.
    pub fn kills(&self) -> u64 {
        match self.workload() {
            Some(_) => (self.runs.iter().map(|run| run.kills(self.owns_subtree())))
                .fold(self.carried_kills, u64::saturating_add),
            None => self.runs.last().map_or(0, |run| run.kills(false)),
        }
    }

    /// What a head shows, after [`Self::observe`] has returned `run` for these `members`.
    pub fn counts_of_head(&self, run: usize, members: &[Member]) -> Counts {
        let mut counts = self.runs[run]
            .tally
            .counts_of_head(members, self.owns_subtree());
        counts[Count::OomKills] = counts[Count::OomKills].map(|_| self.kills());
        counts
    }

    pub fn has_series(&self, now: Instant) -> bool {
        self.has_exit_series(now) || self.has_last_peaks()
    }

    pub fn has_exit_series(&self, now: Instant) -> bool {
        self.kills() > 0 || self.exit(now).is_some()
    }

    /// Whether it is of any use once its cgroup has gone.
    pub fn is_worth_keeping(&self, now: Instant) -> bool {
        // The sampler may follow it for long with no scrape, which would touch it.
        let followed = self.track().and_then(|track| track.last_followed(now));
        is_recent(
            followed.map_or(self.touched, |at| at.max(self.touched)),
            now,
        ) && (self.holds_workloads
            // Its end may be reported after its runtime has forgotten its name.
            || self.is_left_out
            || self.has_series(now)
            || self.track().is_some_and(|track| !track.is_idle())
            || self.runs.iter().any(|run| !run.is_gone))
    }
}

impl Run {
    fn update(&mut self, sighting: &Sighting<'_>, seen_by: SeenBy, now: Instant) {
        let (new, known) = (sighting.allowance, self.allowance);
        if seen_by == SeenBy::Scrape {
            self.tally.start_scrape(now);
            (self.started, self.allowance, self.was_scraped) = (sighting.started, new, true);
        } else {
            // The watcher may have lost its race for any of these.
            self.started = self.started.or(sighting.started);
            self.allowance = Allowance {
                memory: new.memory.or(known.memory),
                microcores: new.microcores.or(known.microcores),
                cpus: new.cpus.or(known.cpus),
            };
        }
        self.inode = self.inode.or(sighting.inode);
        let (later, earlier) = match self.last_read <= Some(sighting.read_at) {
            true => (sighting.usage, self.usage),
            false => (self.usage, sighting.usage),
        };
        self.usage = Usage {
            cpu: later.cpu.value().or(earlier.cpu.value()).into(),
            memory_peak: later
                .memory_peak
                .value()
                .or(earlier.memory_peak.value())
                .into(),
        };
        self.last_read = self.last_read.max(Some(sighting.read_at));
        if sighting.members.iter().any(Member::is_head)
            || self.tally.inner_count() < MAX_INNER_CGROUPS
        {
            self.tally.add(sighting.members, sighting.read_at, now);
        }
    }

    fn end(&mut self, at: Instant) {
        let wall = clock::wall_time().saturating_sub(at.elapsed());
        let seconds = Step::now().to_steady(wall.as_secs());
        self.ended = Some((at, Duration::new(seconds, wall.subsec_millis() * 1_000_000)));
    }

    fn kills(&self, with_subtree: bool) -> u64 {
        self.tally.total(Count::OomKills, with_subtree).unwrap_or(0)
    }

    /// False for a cgroup that was only made, and never ran anything.
    fn has_run(&self) -> bool {
        self.kills(true) > 0 || self.usage.has_used_cpu()
    }

    /// One that only the watcher knows, and that still runs, may be left out of scrapes by a limit.
    fn is_missing(&self, scrape_began: Instant) -> bool {
        !self.is_gone
            && self.last_read < Some(scrape_began)
            && (self.was_scraped || self.ended.is_some())
    }
}

fn is_recent(at: Instant, now: Instant) -> bool {
    now.duration_since(at) <= RETENTION
}
