//! The views of a cgroup that its samples are taken from, each read once.

use crate::v2::{Pressure, Stall};
use crate::{
    Budget, Cgroup, Cpu, Error, ErrorKind, Io, Limit, Memory, Pids, Pressures, Result,
    ThrottledLevel, Throttling, Unseen,
};

pub(super) struct Snapshot {
    budget: Result<Budget>,
    cpu: Result<Cpu>,
    pub(super) cpu_limit: Result<Limit<f64>>,
    memory: Result<Memory>,
    pub(super) memory_limit: Result<Limit>,
    io: Result<Io>,
    pids: Result<Pids>,
    pressure: Result<Pressures>,
    throttling: Result<Throttling>,
    exists: bool,
}

impl Snapshot {
    pub(super) fn read(cgroup: &Cgroup) -> Self {
        Self {
            budget: cgroup.budget(),
            cpu: cgroup.cpu(),
            cpu_limit: cgroup.effective_cpu_limit(),
            memory: cgroup.memory(),
            memory_limit: cgroup.effective_memory_limit(),
            io: cgroup.io(),
            pids: cgroup.pids(),
            pressure: cgroup.pressure(),
            throttling: cgroup.throttling(),
            // Last, so that a removal during the reads above is seen too.
            exists: cgroup.exists() == Ok(true),
        }
    }

    pub(super) fn budget(&self) -> Option<&Budget> {
        self.budget.as_ref().ok()
    }

    pub(super) fn cpu(&self) -> Option<&Cpu> {
        self.cpu.as_ref().ok()
    }

    pub(super) fn memory(&self) -> Option<&Memory> {
        self.memory.as_ref().ok()
    }

    pub(super) fn io(&self) -> Option<&Io> {
        self.io.as_ref().ok()
    }

    pub(super) fn pids(&self) -> Option<&Pids> {
        self.pids.as_ref().ok()
    }

    pub(super) fn throttling(&self) -> Option<&Throttling> {
        self.throttling.as_ref().ok()
    }

    pub(super) fn unseen(&self) -> Vec<(String, f64)> {
        let flags = |budget: &Budget| {
            Unseen::ALL.map(|what| {
                let applies = budget.unseen().any(|unseen| unseen == what);
                (what.name().into(), u8::from(applies).into())
            })
        };
        self.budget().into_iter().flat_map(flags).collect()
    }

    /// Each level has its own series. A sum would count one stall once for each quota, and "the
    /// worst level" would jump from one counter to another.
    pub(super) fn by_level(&self, figure: fn(ThrottledLevel) -> Option<f64>) -> Vec<(String, f64)> {
        let levels = self.throttling().into_iter().flat_map(Throttling::levels);
        levels
            .filter_map(|level| Some((level.levels_up().to_string(), figure(level)?)))
            .collect()
    }

    pub(super) fn stalled(
        &self,
        resource: fn(&Pressures) -> Option<Pressure>,
        line: fn(&Pressure) -> Option<Stall>,
    ) -> Option<f64> {
        let pressure = resource(self.pressure.as_ref().ok()?)?;
        Some(line(&pressure)?.duration().as_secs_f64())
    }

    pub(super) fn has_error(&self) -> bool {
        fn is_bad<T>(result: &Result<T>, skipped: fn(&T) -> Option<&Error>) -> bool {
            result
                .as_ref()
                .map_or_else(Some, skipped)
                .is_some_and(|error| !error.is_absent())
        }

        // On Linux every cgroup has a budget, so for that even a missing file is a failure.
        !self.exists
            || matches!(&self.budget, Err(error) if error.kind() != ErrorKind::Unsupported)
            || is_bad(&self.throttling, |_| None)
            || is_bad(&self.cpu, Cpu::first_error)
            || is_bad(&self.cpu_limit, |_| None)
            || is_bad(&self.memory, Memory::first_error)
            || is_bad(&self.memory_limit, |_| None)
            || is_bad(&self.io, Io::first_error)
            || is_bad(&self.pids, Pids::first_error)
            || is_bad(&self.pressure, Pressures::first_error)
    }
}
