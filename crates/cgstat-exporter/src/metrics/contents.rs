//! Which families a scrape has, and from that what it has to read.

use super::{Collector, Collectors, Family};
use crate::model::{Need, Needs};

/// A set of families. The default has them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Families([u64; Family::ALL.len().div_ceil(64)]);

impl Families {
    #[inline]
    pub fn has(&self, family: Family) -> bool {
        self.0[family as usize / 64] & 1 << (family as usize % 64) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Family> {
        Family::all().filter(move |&it| self.has(it))
    }
}

impl Default for Families {
    fn default() -> Self {
        Family::all().collect()
    }
}

impl FromIterator<Family> for Families {
    fn from_iter<I: IntoIterator<Item = Family>>(families: I) -> Self {
        let mut set = Self([0; _]);
        for family in families {
            set.0[family as usize / 64] |= 1 << (family as usize % 64);
        }
        set
    }
}

/// What a collector adds to families that are not its own. They do without it while it is off.
const ADDITIONS: [(Collector, &[Need]); 5] = [
    (Collector::PerCpu, &[Need::CpuPerProcessor]),
    (Collector::Info, &[Need::StoppedContainers]),
    (Collector::Exits, &[Need::Exits, Need::LastCounts]),
    (Collector::Filesystem, &[Need::Filesystems]),
    (Collector::Disk, &[Need::Layers]),
];

/// What a need brings with it, as long as it is not one of the [`ADDITIONS`] that are off.
const CONSEQUENCES: [(Need, &[Need]); 2] = [
    // Only a cgroup that has run has an exit, and a scope only if it had a kill.
    (
        Need::Exits,
        &[Need::LastCounts, Need::CpuTime, Need::OomKills],
    ),
    (Need::Layers, &[Need::StoppedContainers]),
];

#[derive(Clone, Copy, Debug)]
pub struct Contents {
    families: Families,
    /// Those that have a part in any of the families.
    collectors: Collectors,
    needs: Needs,
}

impl Contents {
    /// Has those of the `wanted` families that one of the `collectors` fills.
    pub fn new(collectors: Collectors, wanted: Families) -> Self {
        let is_on = |family: &Family| family.is_filled_by(collectors);
        let families: Families = wanted.iter().filter(is_on).collect();

        let off = ADDITIONS.iter().filter(|it| !collectors.has(it.0));
        let without_off = |needs| {
            let left_out = off.clone().flat_map(|it| it.1);
            left_out.fold(needs, |needs: Needs, &it| needs.without(it))
        };
        let of_families = families.iter().map(|it| it.definition().needs);
        let mut needs = without_off(of_families.fold(Needs::default(), Needs::union));
        for (need, consequences) in CONSEQUENCES {
            if needs.has(need) {
                needs = without_off(needs.union(Needs::of(consequences)));
            }
        }

        let mut in_use = Collectors::NONE;
        for &collector in families.iter().flat_map(Family::collectors) {
            in_use.set(collector, collectors.has(collector));
        }
        in_use.set(Collector::PerCpu, needs.has(Need::CpuPerProcessor));
        Self {
            families,
            collectors: in_use,
            needs,
        }
    }

    #[inline]
    pub fn has(&self, family: Family) -> bool {
        self.families.has(family)
    }

    pub fn families(&self) -> Families {
        self.families
    }

    pub fn collectors(&self) -> Collectors {
        self.collectors
    }

    /// Everything that has to be read.
    pub fn needs(&self) -> Needs {
        self.needs
    }
}

impl From<Collectors> for Contents {
    fn from(collectors: Collectors) -> Self {
        Self::new(collectors, Families::default())
    }
}

impl Collectors {
    /// Everything that has to be read for all of their families.
    pub fn needs(self) -> Needs {
        Contents::from(self).needs
    }
}

impl Family {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied()
    }

    /// Any one of them fills it. A family that has none is always filled.
    pub fn collectors(self) -> &'static [Collector] {
        match (&self.definition().collector, self) {
            (Some(collector), _) => std::slice::from_ref(collector),
            (None, Self::ScrapeError) => &[],
            (None, Self::FsInodesFree) => &[Collector::Filesystem],
            (None, _) => &[Collector::Filesystem, Collector::Disk],
        }
    }

    pub fn is_filled_by(self, collectors: Collectors) -> bool {
        let own = self.collectors();
        own.is_empty() || own.iter().any(|&it| collectors.has(it))
    }
}
