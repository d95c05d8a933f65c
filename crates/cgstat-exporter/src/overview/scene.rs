//! Made-up hosts, for the tests of the overview and of what shows it.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::{Depth, Overview};
use crate::metrics::formulas::{LifeLabels, put_life};
use crate::metrics::{
    Collector, Collectors, Contents, Family, Rise, Scale, Snapshot, Standing, Subject, pack_time,
};
use crate::model::{
    Container, ContainerId, ExitReason, Identity, LastExit, Life, Metadata, Role, RunState, Unit,
};

pub const MIB: f64 = 1_048_576.0;
/// Of the second reading, in Unix seconds.
pub const NOW: f64 = 1_000_000.0;
/// The seconds between the two readings.
const SPAN: f64 = 10.0;
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Cgroups go in parents first, as a walk finds them.
#[derive(Default)]
pub struct Scene {
    parts: Vec<Part>,
    pub missing: Vec<(&'static str, Arc<str>)>,
    pub left_out: Vec<Family>,
    pub room_for_readers: Option<usize>,
}

/// A cgroup, a container's record, or both.
pub struct Part {
    /// Empty for a container that has no cgroup.
    path: Vec<u8>,
    standing: Standing,
    identity: Identity,
    /// Each with its label, its last value, and by how much that rises in a second.
    samples: Vec<(Family, Option<Label>, f64, f64)>,
    rises: Vec<(Family, u64, u64)>,
}

type Label = (&'static str, &'static str);

impl Scene {
    fn add(&mut self, path: &[u8], standing: Standing, role: Role) -> &mut Part {
        let is_head = standing == Standing::Head || role != Role::Plain;
        self.parts.push_mut(Part {
            path: path.into(),
            standing,
            identity: Identity {
                role,
                is_head,
                owner: None,
            },
            samples: Vec::new(),
            rises: Vec::new(),
        })
    }

    pub fn cgroup(&mut self, path: impl AsRef<[u8]>) -> &mut Part {
        self.add(path.as_ref(), Standing::Outside, Role::Plain)
    }

    pub fn inner(&mut self, path: &str) -> &mut Part {
        self.add(path.as_bytes(), Standing::Inner, Role::Plain)
    }

    /// Named after the end of its path.
    pub fn service(&mut self, path: &str) -> &mut Part {
        let unit = Unit {
            kind: "service",
            name: path.rsplit('/').next().unwrap().as_bytes().into(),
            slice: Default::default(),
        };
        self.add(path.as_bytes(), Standing::Head, Role::Unit(unit))
    }

    /// It was made a day ago, and has a cgroup if it has processes.
    pub fn container(&mut self, name: impl AsRef<[u8]>, state: RunState) -> &mut Part {
        let hex = format!("{:064x}", self.parts.len());
        let last_exit = LastExit::default();
        let container = Container {
            id: ContainerId::parse(hex.as_bytes()).unwrap(),
            metadata: Some(Box::new(Metadata {
                name: name.as_ref().into(),
                created: Some(NOW as u64 - 86_400),
                life: Some(Life { state, last_exit }),
                ..Metadata::default()
            })),
        };
        let path = format!("/containers/{hex}");
        let path = if state.has_process() { &path } else { "" };
        self.add(path.as_bytes(), Standing::Head, Role::Container(container))
    }

    pub fn running(&mut self, name: impl AsRef<[u8]>) -> &mut Part {
        self.container(name, RunState::Running)
    }

    /// The reading of so many seconds before [`NOW`].
    pub fn snapshot(&self, before: f64) -> Snapshot {
        let mut collectors = Collectors::default();
        collectors.set(Collector::Peaks, true);
        let wanted = Family::all().filter(|it| !self.left_out.contains(it));
        let mut out = Snapshot::new(Contents::new(collectors, wanted.collect()));
        out.taken_at = Duration::from_secs_f64(NOW - before);
        let read_at = Some(*START + Duration::from_secs_f64(SPAN - before));
        (out.summary.read_at, out.summary.pressure_read_at) = (read_at, read_at);
        out.summary.missing = self.missing.clone();
        out.summary.room_for_readers = self.room_for_readers;
        for part in self.parts.iter().filter(|it| !it.path.is_empty()) {
            let subject = Subject::of_cgroup(&part.path, &part.identity.clone().into());
            out.begin_as(&subject, part.standing);
            part.put(&mut out, before);
        }
        for part in self
            .parts
            .iter()
            .filter(|it| it.standing != Standing::Other)
        {
            let Role::Container(container) = &part.identity.role else {
                continue;
            };
            let identity = Arc::new(part.identity.clone());
            out.begin(&Subject::of_cgroup(&container.id.hex(), &identity));
            let exit = identity.metadata().unwrap().life.unwrap().last_exit;
            put_life(&mut out, &mut LifeLabels::default(), &identity, exit);
            if part.path.is_empty() {
                part.put(&mut out, before);
            }
        }
        out
    }

    pub fn overview(&self) -> Overview {
        let (_, baseline) = Overview::new(&self.snapshot(SPAN), None, Depth::InnerCgroups);
        Overview::new(&self.snapshot(0.0), Some(&baseline), Depth::InnerCgroups).0
    }
}

impl Part {
    /// In the family's unit.
    pub fn set(&mut self, family: Family, value: f64) -> &mut Self {
        self.samples.push((family, None, value, 0.0));
        self
    }

    pub fn set_with(&mut self, family: Family, label: Label, value: f64) -> &mut Self {
        self.samples.push((family, Some(label), value, 0.0));
        self
    }

    /// A counter that had long been counting before the first reading.
    pub fn rate(&mut self, family: Family, each_second: f64) -> &mut Self {
        self.samples.push((family, None, 1e8, each_second));
        self
    }

    pub fn cpu(&mut self, cores: f64) -> &mut Self {
        self.rate(Family::CpuUsage, cores)
    }

    /// In that share of its periods, and for that share of the time.
    pub fn throttled(&mut self, share: f64) -> &mut Self {
        self.rate(Family::CpuPeriods, 10.0)
            .rate(Family::CpuThrottledPeriods, 10.0 * share)
            .rate(Family::CpuThrottled, share)
    }

    /// Unreclaimable, in MiB, under a limit of 100 MiB.
    pub fn memory(&mut self, now: f64, peak: f64) -> &mut Self {
        self.set(Family::MemoryUnreclaimable, now * MIB)
            .set(Family::MemoryUnreclaimablePeak, peak * MIB)
            .set(Family::MemoryEffectiveLimit, 100.0 * MIB)
    }

    pub fn age(&mut self, seconds: f64) -> &mut Self {
        self.set(Family::StartTime, NOW - seconds)
    }

    /// What was seen to be added within a minute, and what was there at the first look.
    pub fn rise(&mut self, family: Family, dated: u64, undated: u64) -> &mut Self {
        self.rises.push((family, dated, undated));
        self.set(family, (dated + undated) as f64)
    }

    /// Only the end of its cgroup is left.
    pub fn ended(&mut self, ago: f64) -> &mut Self {
        self.standing = Standing::Other;
        self.set(Family::ExitedTime, NOW - ago)
    }

    pub fn metadata(&mut self) -> &mut Metadata {
        let Role::Container(container) = &mut self.identity.role else {
            panic!("not a container");
        };
        container.metadata.as_mut().unwrap()
    }

    /// After a run of two seconds.
    pub fn exit(&mut self, code: i64, had_oom_kill: bool, ago: f64) -> &mut Self {
        self.metadata().life.as_mut().unwrap().last_exit = LastExit {
            time: Some(Duration::from_secs_f64(NOW - ago)),
            code: Some(code),
            reason: Some(ExitReason::new(code, had_oom_kill, false)),
            started: Some(Duration::from_secs_f64(NOW - ago - 2.0)),
        };
        self
    }

    pub fn restarts(&mut self, count: u64) -> &mut Self {
        self.metadata().restarts = Some(count);
        self
    }

    fn put(&self, out: &mut Snapshot, before: f64) {
        for &(family, label, last, rate) in &self.samples {
            let value = last - rate * before;
            let value = match family.definition().scale {
                Scale::Whole => value as u64,
                Scale::Signed => (value as i64).cast_unsigned(),
                Scale::Millionths => (value * 1e6) as u64,
                Scale::Seconds => pack_time(Duration::from_secs_f64(value)),
            };
            let detail = label.map(|(name, value)| out.detail(&[(name, value.as_bytes())]));
            out.put_with(family, detail.unwrap_or_default(), value);
        }
        for &(family, dated, undated) in &self.rises {
            let rise = Rise {
                family,
                subject: out.subjects().len() as u32 - 1,
                dated,
                within: Duration::from_secs(60),
                undated,
            };
            out.summary.rises.push(rise);
        }
    }
}
