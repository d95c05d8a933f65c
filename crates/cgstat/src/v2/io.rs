use crate::file::files;
use crate::names::names;
use crate::parse::keyed::device_keyed;
use crate::parse::{ParseValue, Scanner, single};
use crate::{Entry, IoWeight, Limit, Result};

files! {
    /// bytes and requests, by device.
    IO_STAT: IoStat = "io.stat";
    /// limits in bytes and requests per second, for each device that has one.
    IO_MAX: IoMax = "io.max";
    /// relative weights, from 1 to 10,000.
    IO_WEIGHT: IoWeight = "io.weight";
    /// relative weights under the BFQ scheduler, from 1 to 1,000.
    IO_BFQ_WEIGHT: IoWeight = "io.bfq.weight";
    /// latency targets in microseconds, for each device that has one.
    IO_LATENCY: IoLatency = "io.latency";
    /// the policy that overrides the I/O priority class of requests.
    IO_PRIO_CLASS: IoPrioClass = "io.prio.class";
    /// the cost controller's targets by device: latencies in microseconds, the rest in percent. Root only.
    IO_COST_QOS: Entry = "io.cost.qos";
    /// the cost controller's model of each device, in bytes and requests per second. Root only.
    IO_COST_MODEL: Entry = "io.cost.model";
}

device_keyed! {
    /// One device of `io.stat`. A device with no figures, or no name, is not a row.
    IoStat {
        /// bytes read.
        rbytes: u64,
        /// bytes written.
        wbytes: u64,
        /// the number of reads.
        rios: u64,
        /// the number of writes.
        wios: u64,
        /// bytes discarded.
        dbytes: u64,
        /// the number of discards.
        dios: u64,
        /// microseconds of device time used, by the cost model.
        cost_usage = "cost.usage": u64,
        /// microseconds spent waiting for budget.
        cost_wait = "cost.wait": u64,
        /// microseconds spent in debt.
        cost_indebt = "cost.indebt": u64,
        /// microseconds of delay imposed for debt.
        cost_indelay = "cost.indelay": u64,
        /// the number of requests that `io.latency` allows in flight, with debug statistics.
        depth: Limit,
        /// the moving average of latency in microseconds, with `io.latency` and debug statistics.
        avg_lat: u64,
        /// the window of that average, in milliseconds.
        win: u64,
    }
}

device_keyed! {
    /// One device of `io.max`.
    IoMax {
        /// the limit on bytes read per second.
        rbps: Limit,
        /// the limit on bytes written per second.
        wbps: Limit,
        /// the limit on reads per second.
        riops: Limit,
        /// the limit on writes per second.
        wiops: Limit,
    }
}

device_keyed! {
    /// One device of `io.latency`.
    IoLatency {
        /// the latency to protect, in microseconds.
        target: Limit,
    }
}

/// The contents of `io.prio.class` or `blkio.prio.class`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IoPrioClass {
    /// `no-change`: requests keep their class.
    NoChange,
    /// `promote-to-rt`, or its old name `none-to-rt`: requests become real-time.
    PromoteToRt,
    /// `restrict-to-be`: requests are at most best-effort.
    RestrictToBe,
    /// `idle`: requests get the lowest class.
    Idle,
}

names! {
    /// The kernel's word for it, such as `no-change`.
    IoPrioClass {
        NoChange = "no-change",
        PromoteToRt = "promote-to-rt" | "none-to-rt",
        RestrictToBe = "restrict-to-be",
        Idle = "idle",
    }
}

impl ParseValue for IoPrioClass {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        single(scanner, |word| {
            Self::from_name(word.bytes)
                .ok_or_else(|| word.malformed("expected an I/O priority policy"))
        })
    }
}
