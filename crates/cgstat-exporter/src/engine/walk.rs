//! Turns each cgroup that the tree visits into samples.

use super::cgroup::{self, Cgroup, Inherited, Settings, Shared};
use super::lifecycle::State;
use super::system::{HostMemory, System};
use crate::cgroups::{Failure, Filter, Outcome, Reader, Visit};
use crate::exits::Counters;
use crate::identity::{Identity, Resolver, Role};
use crate::metrics::Snapshot;
use crate::metrics::{Collector, Family};

/// Kept from scrape to scrape for their room.
#[derive(Default)]
pub struct Buffers {
    shared: Shared,
    /// What each ancestor of the current cgroup passes down.
    inherited: Vec<Inherited>,
    pids: Vec<u32>,
}

pub struct Walk<'a> {
    out: &'a mut Snapshot,
    buffers: &'a mut Buffers,
    system: &'a mut System,
    resolver: &'a Resolver,
    filter: &'a Filter,
    anonymous: Identity,
}

impl<'a> Walk<'a> {
    pub fn start(
        out: &'a mut Snapshot,
        buffers: &'a mut Buffers,
        system: &'a mut System,
        resolver: &'a Resolver,
        filter: &'a Filter,
        host_memory: HostMemory,
    ) -> Self {
        buffers.shared.start_scrape(host_memory, out);
        Self {
            out,
            buffers,
            system,
            resolver,
            filter,
            anonymous: Identity::default(),
        }
    }

    pub fn visit(
        &mut self,
        Visit {
            path,
            depth,
            is_included,
            is_stale,
            state,
            mut files,
        }: Visit<'_, State>,
    ) -> Result<(), Failure> {
        let collectors = self.out.collectors();
        let (identity, generation) = state.handle.map_or((&self.anonymous, 0), |handle| {
            self.resolver.identity(handle)
        });
        let is_exported = is_included && self.filter.exports(path, identity.role.is_workload());

        state.settings.is_current &= !is_stale;
        if !state.settings.is_current && (is_exported || collectors.has(Collector::Limits)) {
            state.settings = Settings::read(&mut files, collectors);
        }
        let ancestors = &mut self.buffers.inherited;
        ancestors.truncate(depth);
        let inherited = state
            .settings
            .within(ancestors.last().copied().unwrap_or_default());
        ancestors.push(state.settings.pass_down(inherited));
        if !is_exported {
            return files.finish().map(drop);
        }

        self.out.begin(state.labels(path, identity, generation));
        let mut cgroup = Cgroup {
            files: &mut files,
            out: self.out,
            system: self.system,
            shared: &mut self.buffers.shared,
            settings: &state.settings,
            inherited,
            role: identity.role,
            is_root: depth == 0,
            counters: Counters::default(),
        };
        cgroup.collect();
        let counters = cgroup.counters;
        put_identity(self.out, identity, state.created);
        if depth == 0 {
            self.system.collect_root(self.out);
        } else if identity.role.is_workload() {
            self.system.collect_container(identity, self.out);
        }
        if collectors.has(Collector::Process) {
            put_processes(&mut files, &mut self.buffers.pids, self.system, self.out);
        }

        match files.finish()? {
            Outcome::Gone => self.out.discard_subject(),
            Outcome::Whole => {
                self.out.summary.cgroups += 1;
                self.out.summary.containers += usize::from(identity.role == Role::Container);
                if collectors.has(Collector::Exits)
                    && counters.has_run()
                    && counters.is_worth_keeping(identity.role)
                {
                    state.remember(counters);
                }
            }
        }
        Ok(())
    }
}

fn put_identity(out: &mut Snapshot, identity: &Identity, cgroup_created: Option<u64>) {
    let created = identity.created.or(cgroup_created);
    out.put(Family::CreationTime, created);
    out.put(Family::StartTime, identity.started.or(created));
    out.put(Family::LastSeen, out.taken_at.as_secs());
    out.put(Family::ContainerRestarts, identity.restarts);
    if !identity.info.is_empty() {
        let detail = out.escaped_detail(&identity.info);
        out.put_with(Family::CgroupInfo, detail, 1);
    }
}

fn put_processes(
    files: &mut Reader<'_>,
    pids: &mut Vec<u32>,
    system: &mut System,
    out: &mut Snapshot,
) {
    if cgroup::list_processes(files, pids) {
        out.put(Family::Processes, pids.len() as u64);
        system.collect_descriptors(pids, out);
    }
}
