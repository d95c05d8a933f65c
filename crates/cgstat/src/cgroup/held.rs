//! The views of a cgroup through files that stay open.

use super::{Cgroup, Cpu, Io, Member, Memory, Pids, Pressures, Reader, Slots, Throttling};
use crate::{Budget, Device, Result};

/// A view whose files [`Cgroup::hold_only`] can keep open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Part {
    /// [`HeldCgroup::memory`].
    Memory,
    /// [`HeldCgroup::cpu`].
    Cpu,
    /// [`HeldCgroup::io`] and [`HeldCgroup::io_on`].
    Io,
    /// [`HeldCgroup::pids`].
    Pids,
    /// [`HeldCgroup::pressure`].
    Pressure,
    /// [`HeldCgroup::budget`].
    Budget,
    /// [`HeldCgroup::throttling`].
    Throttling,
}

impl Cgroup {
    /// Opens the files of every view and keeps them open, which makes reading several times cheaper.
    ///
    /// That takes about 25 descriptors, and up to 11 more for each ancestor. On v2 a level with a
    /// memory limit adds one for each of its children, up to 32. To hold many cgroups, use
    /// [`hold_only`](Self::hold_only).
    ///
    /// ```no_run
    /// let mut held = cgstat::Cgroup::current()?.hold()?;
    /// println!("{:?} bytes are in use", held.memory()?.usage());
    /// # Ok::<(), cgstat::Error>(())
    /// ```
    pub fn hold(&self) -> Result<HeldCgroup> {
        use Part::*;

        self.hold_only(&[Memory, Cpu, Io, Pids, Pressure, Budget, Throttling])
    }

    /// Holds the files of some views. The others can still be read, at their unheld cost.
    ///
    /// A view that the cgroup lacks is no error here, but when it is read.
    pub fn hold_only(&self, parts: &[Part]) -> Result<HeldCgroup> {
        let cgroup = Self {
            members: self.members.iter().map(Member::closed).collect(),
            ..self.clone()
        };
        let mut slots = Slots::default();
        for part in parts {
            let hold = match part {
                Part::Memory => Memory::hold,
                Part::Cpu => Cpu::hold,
                Part::Io => Io::hold,
                Part::Pids => Pids::hold,
                Part::Pressure => Pressures::hold,
                Part::Budget => Budget::hold_files,
                Part::Throttling => Throttling::hold,
            };
            hold(&cgroup, &mut slots)?;
        }
        Ok(HeldCgroup { cgroup, slots })
    }
}

/// A cgroup whose files stay open, from [`Cgroup::hold`].
///
/// Each method gives what that of [`Cgroup`] does, fresh from the kernel, without allocating and
/// without opening a file. It opens files only in these cases:
///
/// - A controller was turned on or off. Its files are held anew, so a limit that is set later is seen.
/// - On v2, a budget needs the `memory.min` of each child of a level that has a memory limit. Those are
///   held anew when the limit is new, or a child comes or goes. They are opened at each read if the
///   level has more than 32 other children, or the process uses half of its limit on open files.
/// - An ancestor is more than 32 levels up. Its files are not held.
///
/// Once the cgroup is removed, reads fail with [`Removed`](crate::ErrorKind::Removed). A view that
/// the cgroup lacks is [`NotFound`](crate::ErrorKind::NotFound).
///
/// Reading takes `&mut self`, as for a [`Held`](crate::Held) file. Give each thread its own, or put
/// one behind a lock.
#[derive(Debug)]
pub struct HeldCgroup {
    /// It keeps no descriptors of its own.
    cgroup: Cgroup,
    slots: Slots,
}

impl HeldCgroup {
    /// The cgroup that is held.
    pub fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    /// Reads as [`Cgroup::memory`] does.
    pub fn memory(&mut self) -> Result<Memory> {
        Memory::read(&mut self.reader())
    }

    /// Reads as [`Cgroup::cpu`] does.
    pub fn cpu(&mut self) -> Result<Cpu> {
        Cpu::read(&mut self.reader())
    }

    /// Reads as [`Cgroup::io`] does.
    pub fn io(&mut self) -> Result<Io> {
        Io::read(&mut self.reader(), None)
    }

    /// Reads as [`Cgroup::io_on`] does.
    pub fn io_on(&mut self, device: Device) -> Result<Io> {
        Io::read(&mut self.reader(), Some(device))
    }

    /// Reads as [`Cgroup::pids`] does.
    pub fn pids(&mut self) -> Result<Pids> {
        Pids::read(&mut self.reader())
    }

    /// Reads as [`Cgroup::pressure`] does.
    pub fn pressure(&mut self) -> Result<Pressures> {
        Pressures::read(&mut self.reader())
    }

    /// Reads as [`Cgroup::budget`] does.
    pub fn budget(&mut self) -> Result<Budget> {
        Budget::read(&mut self.reader())
    }

    /// Reads as [`Cgroup::throttling`] does.
    pub fn throttling(&mut self) -> Result<Throttling> {
        Throttling::read(&mut self.reader())
    }

    fn reader(&mut self) -> Reader<'_> {
        Reader::held(&self.cgroup, &mut self.slots)
    }
}
