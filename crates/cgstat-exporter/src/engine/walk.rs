//! Turns each cgroup that the tree visits into samples.

use super::cgroup::{self, Cgroup, Inherited, Settings, Shared};
use super::lifecycle::State;
use super::system::System;
use crate::cgroups::{Failure, Filter, Outcome, Reader, Visit};
use crate::exits::Counters;
use crate::identity::Resolver;
use crate::metrics::Snapshot;
use crate::metrics::{Collector, Family};
use crate::metrics::{Standing, formulas};
use crate::model::{HostMemory, WorkloadKind};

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
        let (identity, processes) = self.resolver.get(state.handle);
        let is_exported = is_included && self.filter.exports(path, identity.is_container_or_pod());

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

        let subject = state.subject(path, identity);
        let standing = if identity.is_head {
            Standing::Head
        } else {
            Standing::Outside
        };
        self.out.begin_as(&subject, standing);
        let mut cgroup = Cgroup {
            files: &mut files,
            out: self.out,
            system: self.system,
            shared: &mut self.buffers.shared,
            settings: &state.settings,
            inherited,
            kind: identity.workload(),
            is_root: depth == 0,
            counters: Counters::default(),
        };
        cgroup.collect();
        let counters = cgroup.counters;
        formulas::put_identity(self.out, &subject, state.created.map(u64::from));
        if depth == 0 {
            self.system.collect_root(self.out);
        } else {
            self.system.collect_cgroup(identity, processes, self.out);
        }
        if collectors.has(Collector::Process) {
            put_processes(&mut files, &mut self.buffers.pids, self.system, self.out);
        }

        match files.finish()? {
            Outcome::Gone => self.out.discard_subject(),
            Outcome::Whole => {
                self.out.summary.cgroups += 1;
                self.out.summary.containers +=
                    usize::from(identity.workload() == Some(WorkloadKind::Container));
                if collectors.has(Collector::Exits)
                    && counters.has_run()
                    && counters.is_worth_keeping(identity.workload())
                {
                    state.remember(counters);
                }
            }
        }
        Ok(())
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
        if let Ok(Some(counted)) = system.count_descriptors(pids) {
            out.put(Family::FileDescriptors, counted.all);
            out.put(Family::Sockets, counted.sockets);
        }
    }
}
