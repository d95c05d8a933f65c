use std::ops::RangeInclusive;

use crate::Result;
use crate::file::files;
use crate::names::names;
use crate::parse::{ParseValue, Scanner};

files! {
    /// the CPU numbers asked for; none means the parent's.
    CPUSET_CPUS: RangeInclusive<u32> = "cpuset.cpus";
    /// the CPU numbers granted.
    CPUSET_CPUS_EFFECTIVE: RangeInclusive<u32> = "cpuset.cpus.effective";
    /// the CPU numbers asked for exclusively.
    CPUSET_CPUS_EXCLUSIVE: RangeInclusive<u32> = "cpuset.cpus.exclusive";
    /// the CPU numbers granted exclusively.
    CPUSET_CPUS_EXCLUSIVE_EFFECTIVE: RangeInclusive<u32> = "cpuset.cpus.exclusive.effective";
    /// the CPU numbers in isolated partitions. Root only.
    CPUSET_CPUS_ISOLATED: RangeInclusive<u32> = "cpuset.cpus.isolated";
    /// whether the cgroup is the root of a scheduling partition.
    CPUSET_CPUS_PARTITION: Partition = "cpuset.cpus.partition";
    /// the memory node numbers asked for; none means the parent's.
    CPUSET_MEMS: RangeInclusive<u32> = "cpuset.mems";
    /// the memory node numbers granted.
    CPUSET_MEMS_EFFECTIVE: RangeInclusive<u32> = "cpuset.mems.effective";
}

/// The contents of `cpuset.cpus.partition`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Partition {
    /// `member`: not the root of a partition.
    Member,
    /// `root`: the root of a partition.
    Root,
    /// `isolated`: the root of a partition without load balancing.
    Isolated,
    /// `root invalid`: a partition was asked for, and cannot be granted.
    RootInvalid,
    /// `isolated invalid`: an isolated partition was asked for, and cannot be granted.
    IsolatedInvalid,
}

names! {
    /// The kernel's words for it, such as `root invalid`.
    Partition {
        Member = "member",
        Root = "root",
        Isolated = "isolated",
        RootInvalid = "root invalid",
        IsolatedInvalid = "isolated invalid",
    }
}

impl ParseValue for Partition {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        scanner.first_line()?;
        let word = scanner.word();
        let (valid, invalid) = match word.bytes {
            b"member" => return Ok(Self::Member),
            b"root" => (Self::Root, Self::RootInvalid),
            b"isolated" => (Self::Isolated, Self::IsolatedInvalid),
            _ => return Err(word.malformed("expected a partition type")),
        };
        let state = scanner.word();
        match state.bytes {
            b"" => Ok(valid),
            b"invalid" => Ok(invalid),
            _ => Err(state.malformed("expected \"invalid\"")),
        }
    }
}
