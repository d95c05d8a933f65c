use super::figures::{Reading, figures, rates};
use super::stamp::Stamp;
use super::{Cgroup, Reader, Slots};
use crate::text::Text;
use crate::v2::{Pressure, Stall};
use crate::{Error, Result, v2};

figures! {
    /// The time that a cgroup's tasks were stalled, by resource, from [`Cgroup::pressure`].
    Pressures {
        /// Time spent waiting for a CPU, from `cpu.pressure`.
        cpu: Pressure,
        /// Time spent waiting for memory, from `memory.pressure`.
        memory: Pressure,
        /// Time spent waiting for I/O, from `io.pressure`.
        io: Pressure,
        /// Time lost to interrupts, from `irq.pressure`.
        irq: Pressure,
    }
    stamp: Stamp,
}

impl Cgroup {
    /// Reads pressure stall information. It comes from the v2 tree, so a v1 host has none.
    ///
    /// Read it about once a second at most. Each read rounds away short stalls, for every reader.
    pub fn pressure(&self) -> Result<Pressures> {
        Pressures::read(&mut self.reader()).map_err(Error::removed_as_not_found)
    }
}

const FILES: &[Text] = &[
    v2::CPU_PRESSURE.name,
    v2::MEMORY_PRESSURE.name,
    v2::IO_PRESSURE.name,
    v2::IRQ_PRESSURE.name,
];

impl Pressures {
    pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
        slots.hold_own(cgroup.unified_tree(), &[], FILES)
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let tree = reader.cgroup.unified_tree();
        let mut all = Self::absent(reader.stamp([tree.map(|tree| tree.member.id), None]));
        let mut reading = Reading::default();
        if let Some(tree) = tree {
            let files = &mut reader.level(tree, 0);
            all.cpu = reading.read(files, v2::CPU_PRESSURE);
            all.memory = reading.read(files, v2::MEMORY_PRESSURE);
            all.io = reading.read(files, v2::IO_PRESSURE);
            all.irq = reading.read(files, v2::IRQ_PRESSURE);
        }
        all.first_error = reading.finish(reader, tree, "the cgroup has no pressure statistics")?;
        Ok(all)
    }

    /// The share of the time since an `earlier` sample of the same cgroup that was spent stalled.
    ///
    /// Unlike the kernel's averages, this covers exactly the caller's interval. A figure is `None`
    /// if either sample lacks it, or in the cases of [`Cpu::since`](super::Cpu::since).
    pub fn since(&self, earlier: &Self) -> PressureRates {
        let (elapsed, is_comparable) = self.stamp.since(&earlier.stamp);
        let share = |now: Option<Stall>, before: Option<Stall>| {
            let stalled = now?.duration().checked_sub(before?.duration())?;
            // The kernel's clock is read a moment after ours, so the stall may seem the longer.
            Some(stalled.div_duration_f64(elapsed).min(1.0))
        };
        let rate = |now: &Option<Pressure>, before: &Option<Pressure>| {
            let (now, before) = (now.as_ref()?, before.as_ref()?);
            is_comparable.then(|| StallRate {
                some: share(now.some(), before.some()),
                full: share(now.full(), before.full()),
            })
        };
        PressureRates {
            elapsed,
            cpu: rate(&self.cpu, &earlier.cpu),
            memory: rate(&self.memory, &earlier.memory),
            io: rate(&self.io, &earlier.io),
            irq: rate(&self.irq, &earlier.irq),
        }
    }
}

rates! {
    /// Stalls between two samples, by resource, from [`Pressures::since`].
    PressureRates {
        /// Waiting for a CPU.
        cpu: StallRate,
        /// Waiting for memory.
        memory: StallRate,
        /// Waiting for I/O.
        io: StallRate,
        /// Lost to interrupts.
        irq: StallRate,
    }
}

/// The stalls on one resource between two samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StallRate {
    some: Option<f64>,
    full: Option<f64>,
}

impl StallRate {
    /// The share of the time in which at least one task was stalled, from 0 to 1.
    pub fn some(&self) -> Option<f64> {
        self.some
    }

    /// The share of the time in which every task that was not idle was stalled, from 0 to 1.
    pub fn full(&self) -> Option<f64> {
        self.full
    }
}
