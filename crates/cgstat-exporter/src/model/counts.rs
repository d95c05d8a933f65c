//! Events that the kernel counts only in the cgroup where it happens.
//!
//! crun keeps a container's processes in a child cgroup, and Slurm keeps a job's three levels
//! down, so the head of such a workload would show none of these. They are moved to the head.

use std::ops::{Index, IndexMut};

use super::field::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    OomKills,
    /// On v2, what the cgroup's plain events file says, which mostly includes its descendants.
    SubtreeOomKills,
    RefusedForks,
    SubtreeRefusedForks,
    /// Quota periods in which the cgroup was runnable.
    Periods,
    ThrottledPeriods,
    ThrottledNanoseconds,
}

impl Count {
    /// Each is also an index into this list.
    pub const ALL: [Self; 7] = [
        Self::OomKills,
        Self::SubtreeOomKills,
        Self::RefusedForks,
        Self::SubtreeRefusedForks,
        Self::Periods,
        Self::ThrottledPeriods,
        Self::ThrottledNanoseconds,
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([Field<u64>; Count::ALL.len()]);

impl Counts {
    /// What an inner cgroup shows once its head has its counts. It keeps its periods, which count
    /// nothing that went wrong.
    pub fn left_behind(&self) -> Self {
        let mut left = Self(self.0.map(|count| count.map(|_| 0)));
        left[Count::Periods] = self[Count::Periods];
        left
    }

    pub fn has_any(&self, count: Count) -> bool {
        self[count].value() > Some(0)
    }
}

impl Index<Count> for Counts {
    type Output = Field<u64>;

    fn index(&self, count: Count) -> &Field<u64> {
        &self.0[count as usize]
    }
}

impl IndexMut<Count> for Counts {
    fn index_mut(&mut self, count: Count) -> &mut Field<u64> {
        &mut self.0[count as usize]
    }
}
