use super::{Cgroup, Reading, figures};
use crate::v2::Pressure;
use crate::{Result, v2};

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
}

impl Cgroup {
    /// Reads pressure stall information. It comes from the v2 tree, so a v1 host has none.
    pub fn pressure(&self) -> Result<Pressures> {
        let mut all = Pressures::absent();
        let mut reading = Reading::default();
        if let Some(dir) = self.unified() {
            let mut read = |file| reading.read(dir, file);
            all.cpu = read(v2::CPU_PRESSURE);
            all.memory = read(v2::MEMORY_PRESSURE);
            all.io = read(v2::IO_PRESSURE);
            all.irq = read(v2::IRQ_PRESSURE);
        }
        all.first_error = reading.finish(self, "the cgroup has no pressure statistics")?;
        Ok(all)
    }
}
