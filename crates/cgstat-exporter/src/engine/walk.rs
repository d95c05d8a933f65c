//! Turns each cgroup that the tree visits into samples.
//!
//! The tree is visited parents first, so a workload is its head and the run of deeper cgroups that
//! follows. Their counts are held back until that run is over, and then go to the head.

use std::time::{Duration, Instant};

use super::dates::Dates;
use super::ledger::{Member, Sighting};
use super::processes::ProcessCounter;
use super::state::State;
use super::system::System;
use super::workloads::Workloads;
use crate::cgroups::{Failure, Outcome, Visit, read};
use crate::identity::Processes;
use crate::metrics::formulas::{self, SharedLabels};
use crate::metrics::{Snapshot, Standing, Subject, SubjectId};
use crate::model::{
    Allowance, Count, HostMemory, Inherited, Inode, Need, Needs, Reading, Times, Usage,
    WorkloadKind,
};

/// What is read of an inner cgroup that has no series of its own, for the sake of its head.
const FOR_THE_HEAD: Needs = Needs::of(&[Need::OomKills, Need::RefusedForks, Need::Throttling]);
/// What one scrape may spend on notices, so that a storm of exits cannot hold it up.
const TIME_FOR_NOTICES: Duration = Duration::from_secs(1);

/// Reused, so that a scrape does not allocate.
#[derive(Default)]
pub struct Buffers {
    labels: SharedLabels,
    reading: Reading,
    seen_rows: read::SeenRows,
    /// The limits that each ancestor of the current cgroup passes down.
    ancestors: Vec<Inherited>,
    processes: ProcessCounter,
    /// The cgroups of the current workload so far, and the subjects of those that have one.
    members: Vec<Member>,
    subjects: Vec<Option<SubjectId>>,
}

/// The head of the current workload, or a cgroup that is in none.
struct Head {
    subject: Subject,
    depth: usize,
    inode: Inode,
    started: Option<u64>,
    usage: Usage,
    allowance: Allowance,
    unreclaimable: Option<u64>,
}

pub struct Walk<'a> {
    out: &'a mut Snapshot,
    buffers: &'a mut Buffers,
    system: &'a mut System,
    workloads: &'a mut Workloads,
    dates: &'a Dates,
    needs: Needs,
    host: HostMemory,
    began: Instant,
    time_for_notices: Duration,
    head: Option<Head>,
    /// The depth of a head that is left out, or was being removed. Its inner cgroups must not pass
    /// for free ones.
    skips_below: Option<usize>,
    /// The depth of a container that is left out, but is in a job that needs its counts.
    hides_below: Option<usize>,
}

impl<'a> Walk<'a> {
    /// Nothing of this scrape was read before `began`.
    pub fn start(
        out: &'a mut Snapshot,
        buffers: &'a mut Buffers,
        system: &'a mut System,
        workloads: &'a mut Workloads,
        dates: &'a Dates,
        host: HostMemory,
        began: Instant,
    ) -> Self {
        buffers.labels.start_scrape(out);
        buffers.members.clear();
        buffers.subjects.clear();
        buffers.processes.clear();
        let mut time_for_notices = TIME_FOR_NOTICES;
        workloads.catch_up(&mut time_for_notices);
        workloads.ledger.start_scrape();
        Self {
            needs: out.contents().needs(),
            out,
            buffers,
            system,
            workloads,
            dates,
            host,
            began,
            time_for_notices,
            head: None,
            skips_below: None,
            hides_below: None,
        }
    }

    pub fn visit(&mut self, visit: Visit<'_, State>) -> Result<(), Failure> {
        let Visit {
            path,
            depth,
            is_included,
            is_stale,
            state,
            mut files,
        } = visit;
        state.settings.is_current &= !is_stale;
        self.skips_below.take_if(|gone| depth <= *gone);
        if self.skips_below.is_some() {
            return Ok(());
        }
        if self.head.as_ref().is_none_or(|head| depth <= head.depth) {
            self.finish_workload();
            self.workloads.catch_up(&mut self.time_for_notices);
        }

        let Workloads {
            resolver,
            ledger,
            filter,
            ..
        } = &*self.workloads;
        let (identity, processes) = resolver.get(state.handle);
        let is_head = self.head.is_none() && identity.is_head && !ledger.holds_workloads(path);
        self.hides_below.take_if(|hidden| depth <= *hidden);
        if self.workloads.leaves_out(path, identity, is_head) {
            if self.head.is_none() {
                let head = is_head.then(|| state.subject(path, identity));
                match head {
                    Some(head) => {
                        self.out.summary.left_out += 1;
                        self.out.summary.left_out_bytes += head.bytes();
                        self.workloads.leave_out(&head);
                    }
                    None => self.workloads.ledger.forget(path),
                }
                self.skips_below = Some(depth);
                return Ok(());
            }
            self.hides_below.get_or_insert(depth);
        }
        let is_exported = self.hides_below.is_none()
            && is_included
            && filter.exports(path, identity.is_container_or_pod(), is_head);
        let standing = match self.head {
            Some(_) => Standing::Inner,
            None if is_exported && is_head => Standing::Head,
            None => Standing::Outside,
        };
        let subject = is_exported.then(|| state.subject(path, identity));
        let is_read = is_exported || standing == Standing::Inner;
        if !state.settings.is_current && (is_read || self.needs.has(Need::InheritedLimits)) {
            state.settings = read::settings(&mut files, self.needs);
        }
        let ancestors = &mut self.buffers.ancestors;
        ancestors.truncate(depth);
        let in_force = (state.settings).within(ancestors.last().copied().unwrap_or_default());
        ancestors.push(state.settings.pass_down(in_force));
        if !is_read {
            return files.finish().map(drop);
        }

        let Buffers {
            reading, seen_rows, ..
        } = self.buffers;
        let needs = match standing {
            Standing::Head => self.needs,
            _ if is_exported => self.needs.without(Need::Unreclaimable),
            _ => self.needs.intersection(FOR_THE_HEAD),
        };
        read::read(&mut files, needs, Some(&state.settings), reading, seen_rows);
        if self.needs.has(Need::Processes) {
            read::list_processes(&mut files, standing != Standing::Outside, reading);
        }
        // Its directory could not be opened when it was found.
        if !state.birth.is_known()
            && let Some(modified) = files.modification_time()
        {
            state.birth = self.dates.birth(modified, Vec::new);
        }
        state.inode = files.inode().or(state.inode);
        if files.finish()? == Outcome::Gone {
            self.skips_below = (standing == Standing::Head).then_some(depth);
            return Ok(());
        }
        let Some(subject) = subject else {
            self.add_inner(path, state.inode, None);
            return Ok(());
        };

        let id = self.out.begin_as(&subject, standing);
        let times = self.dates.times(&mut state.birth, subject.identity());
        let cpuset_size = self.put_cgroup(&subject, state, in_force, times, processes);
        if standing == Standing::Inner {
            self.add_inner(path, state.inode, Some(id));
            return Ok(());
        }
        let head = Head {
            started: times.started.map(|it| self.dates.step().to_steady(it)),
            subject,
            depth,
            inode: state.inode,
            usage: self.buffers.reading.usage,
            allowance: in_force.allowance(cpuset_size),
            unreclaimable: self.buffers.reading.memory.unreclaimable,
        };
        self.add_owner(head, id, standing);
        Ok(())
    }

    /// Ends the walk, and adds what has ended.
    pub fn finish(mut self) {
        self.finish_workload();
        self.buffers.processes.collect(self.system, self.out);
        self.workloads.finish_scrape(self.began, self.out);
    }

    /// Adds all samples but the counts. Returns the size of the cpuset, if the cgroup is a job.
    fn put_cgroup(
        &mut self,
        subject: &Subject,
        state: &State,
        in_force: Inherited,
        times: Times,
        processes: Processes,
    ) -> Option<u64> {
        let (out, system, identity) = (&mut *self.out, &mut *self.system, subject.identity());
        system.limit_devices(subject.path(), &mut self.buffers.reading.lists.io);
        // An effective cpuset changes with no write to the cgroup, so it is read on every scrape.
        let is_job = identity.workload() == Some(WorkloadKind::SlurmJob);
        let wants_cpuset = is_job && self.needs.has(Need::Cpuset);
        let cgroup = formulas::Cgroup {
            reading: &self.buffers.reading,
            settings: &state.settings,
            in_force,
            cpuset_size: wants_cpuset
                .then(|| self.workloads.probe.cpuset_size(subject.path()))
                .flatten(),
            host: self.host,
            is_root: subject.path() == b"/",
        };
        formulas::put_cgroup(out, &mut self.buffers.labels, &cgroup, |it| {
            system.device_name(it)
        });
        formulas::put_identity(out, subject, times);
        match cgroup.is_root {
            true => system.collect_root(out),
            false => system.collect_through(processes, out),
        }
        let is_container = identity.workload() == Some(WorkloadKind::Container);
        out.summary.cgroups += 1;
        out.summary.containers += usize::from(is_container || identity.metadata().is_some());
        cgroup.cpuset_size
    }

    /// Takes a cgroup that keeps its counts: a head, or one that is in no workload.
    fn add_owner(&mut self, head: Head, id: SubjectId, standing: Standing) {
        let (buffers, ledger) = (&mut *self.buffers, &mut self.workloads.ledger);
        let (counts, is_head) = (buffers.reading.counts, standing == Standing::Head);
        if self.needs.has(Need::Processes) {
            let kind = head.subject.identity().workload().filter(|_| is_head);
            buffers
                .processes
                .add_owner(id, kind, buffers.reading.pids());
        }
        if is_head {
            buffers.members.push(Member::head(counts));
            buffers.subjects.push(Some(id));
            self.head = Some(head);
            return;
        }
        formulas::put_counts(self.out, &counts);
        if counts.has_any(Count::OomKills) || ledger.subject(head.subject.path()).is_some() {
            ledger.scraped(
                &head.sighting(&[Member::head(counts)], self.began),
                Instant::now(),
            );
        }
    }

    fn add_inner(&mut self, path: &[u8], inode: Inode, subject: Option<SubjectId>) {
        let member = Member::inner(path, inode, self.buffers.reading.counts);
        self.buffers.members.push(member);
        self.buffers.subjects.push(subject);
        self.buffers
            .processes
            .add_inner(subject, self.buffers.reading.pids());
        self.workloads.ledger.forget(path);
    }

    fn finish_workload(&mut self) {
        let Some(head) = self.head.take() else { return };
        let Buffers {
            members, subjects, ..
        } = self.buffers;
        let sighting = head.sighting(members, self.began);
        let (counts, described) = self.workloads.ledger.scraped(&sighting, Instant::now());
        for (member, subject) in members.drain(..).zip(subjects.drain(..)) {
            let Some(subject) = subject else { continue };
            self.out.resume(subject);
            if member.is_head() {
                formulas::put_counts(self.out, &counts);
                formulas::put_workload(self.out, &described);
                let peaks = self
                    .workloads
                    .ledger
                    .peaks(head.subject.path(), head.unreclaimable);
                formulas::put_peaks(self.out, peaks, head.unreclaimable);
            } else {
                formulas::put_counts(self.out, &member.counts.left_behind());
            }
        }
    }
}

impl Head {
    fn sighting<'a>(&'a self, members: &'a [Member], read_at: Instant) -> Sighting<'a> {
        Sighting {
            subject: &self.subject,
            inode: self.inode,
            started: self.started,
            members,
            usage: self.usage,
            allowance: self.allowance,
            read_at,
        }
    }
}
