//! One cgroup, read both through held files and without them.

use cgstat::{Cgroup, Cpu, HeldCgroup, Io, Limit, Pressures, Result, StallRate, Throttling};
use serde_json::{Value, json};

pub struct Watched {
    cgroup: Cgroup,
    held: HeldCgroup,
    first: Sample,
}

struct Sample {
    cpu: Result<Cpu>,
    io: Result<Io>,
    pressure: Result<Pressures>,
    throttling: Result<Throttling>,
}

/// `Cgroup` and `HeldCgroup` have these methods in common, but no trait.
macro_rules! sample {
    ($source:expr) => {
        Sample {
            cpu: $source.cpu(),
            io: $source.io(),
            pressure: $source.pressure(),
            throttling: $source.throttling(),
        }
    };
}

macro_rules! views {
    ($source:expr) => {
        json!({
            "memory": shown($source.memory(), |it| json!({
                "usage": it.usage(), "working_set": it.working_set(), "peak": it.peak(),
                "limit": limit(it.limit()), "high": limit(it.high()), "anon": it.anon(),
                "file": it.file(), "swap": it.swap(), "oom_kills": it.oom_kills(),
            })),
            "cpu": shown($source.cpu(), |it| json!({
                "usage": it.usage(), "user": it.user(), "system": it.system(),
                "periods": it.periods(), "throttled_periods": it.throttled_periods(),
                "throttled": it.throttled(), "period": it.period(),
                "quota": limit(it.quota().map(|quota| quota.map(|time| time.as_micros() as u64))),
            })),
            "io": shown($source.io(), |it| json!({
                "read_bytes": it.read_bytes(), "written_bytes": it.written_bytes(),
                "reads": it.reads(), "writes": it.writes(),
            })),
            "pids": shown($source.pids(), |it| json!({
                "current": it.current(), "peak": it.peak(), "limit": limit(it.limit()),
            })),
            "pressure": shown($source.pressure(), |it| {
                json!(format!("{:?}", [it.cpu(), it.memory(), it.io(), it.irq()]))
            }),
            "throttling": shown($source.throttling(), |it| {
                let levels = it.levels().map(|at| (at.levels_up(), at.throttled_periods()));
                json!({ "levels": levels.collect::<Vec<_>>(), "throttled": it.throttled() })
            }),
            "budget": shown($source.budget(), crate::budget),
        })
    };
}

impl Watched {
    pub fn new(cgroup: Cgroup) -> Result<Self> {
        Ok(Self {
            held: cgroup.hold()?,
            first: sample!(cgroup),
            cgroup,
        })
    }

    /// Every view, held and then unheld. One that fails is the name of its error's kind.
    pub fn views(&mut self) -> Value {
        json!([views!(self.held), views!(self.cgroup)])
    }

    /// Reads every held view, and nothing else.
    pub fn poll(&mut self) {
        views!(self.held);
    }

    /// The rates since this cgroup was first watched, held and then unheld.
    pub fn rates(&mut self) -> Value {
        json!([sample!(self.held), sample!(self.cgroup)].map(|now| now.since(&self.first)))
    }
}

impl Sample {
    fn since(self, earlier: &Self) -> Value {
        let stall = |it: Option<StallRate>| it.map(|it| json!([it.some(), it.full()]));
        json!({
            "cpu": shown(self.cpu, |now| {
                let rate = now.since(earlier.cpu.as_ref().unwrap());
                json!({ "cpus": rate.cpus(), "throttled_share": rate.throttled_share() })
            }),
            "io": shown(self.io, |now| {
                let rate = now.since(earlier.io.as_ref().unwrap());
                json!({
                    "elapsed": rate.elapsed().as_secs_f64(),
                    "read_bytes": rate.read_bytes(), "written_bytes": rate.written_bytes(),
                    "reads": rate.reads(), "writes": rate.writes(),
                })
            }),
            "pressure": shown(self.pressure, |now| {
                let rate = now.since(earlier.pressure.as_ref().unwrap());
                json!({
                    "elapsed": rate.elapsed().as_secs_f64(),
                    "cpu": stall(rate.cpu()), "memory": stall(rate.memory()), "io": stall(rate.io()),
                })
            }),
            "throttling": shown(self.throttling, |now| {
                let rate = now.since(earlier.throttling.as_ref().unwrap());
                json!({
                    "elapsed": rate.elapsed().as_secs_f64(),
                    "share": rate.share(),
                    "throttled": rate.throttled().map(|time| time.as_secs_f64()),
                    "bound": rate.bound().map(crate::bound),
                })
            }),
        })
    }
}

fn shown<T>(result: Result<T>, show: impl FnOnce(&T) -> Value) -> Value {
    match result {
        Ok(view) => show(&view),
        Err(error) => json!(format!("{:?}", error.kind())),
    }
}

fn limit(limit: Option<Limit>) -> Value {
    json!(limit.map(|limit| limit.value().map_or(json!("max"), Value::from)))
}
