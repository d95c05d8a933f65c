//! CPU time and throttling.

use std::time::Duration;

use cgstat::Version;

use super::events::key;
use crate::cgroups::mounts::Subsystem;
use crate::cgroups::reader::Reader;
use crate::cgroups::sources;
use crate::model::{Count, Field, Need, Needs, Reading};

/// The unit of `cpuacct.stat`, which is part of the kernel's interface whatever its timer's rate.
const TICK_MILLISECONDS: u64 = 10;

pub fn read(files: &mut Reader<'_>, needs: Needs, wants_throttling: bool, reading: &mut Reading) {
    let mut wants_time = needs.has_any(&[Need::CpuTime, Need::CpuModes]);
    if wants_time && files.version(Subsystem::Cpuacct) == Some(Version::V1) {
        wants_time = false;
        read_v1_time(files, needs, reading);
    }
    let throttler = wants_throttling
        .then(|| files.version(Subsystem::Cpu))
        .flatten();
    if throttler == Some(Version::V1) {
        let stat = files.read(sources::V1_CPU_STAT);
        reading.counts[Count::Periods] = key(&stat, |it| it.nr_periods());
        reading.counts[Count::ThrottledPeriods] = key(&stat, |it| it.nr_throttled());
        reading.counts[Count::ThrottledNanoseconds] = key(&stat, |it| it.throttled_time());
        reading.cpu.burst_periods = key(&stat, |it| it.nr_bursts());
        reading.cpu.burst = key(&stat, |it| it.burst_time()).map(Duration::from_nanos);
    } else {
        // It was held if the cgroup had a quota until now.
        files.close(sources::V1_CPU_STAT);
    }
    if !wants_time && throttler != Some(Version::V2) {
        return;
    }

    // Every v2 cgroup has this file, controller or not. So on a hybrid host it has the time of a
    // service that systemd has given no cpuacct cgroup.
    let stat = files.read(sources::CPU_STAT);
    if wants_time {
        reading.usage.cpu = key(&stat, |it| it.usage_usec()).map(Duration::from_micros);
        reading.cpu.user = key(&stat, |it| it.user_usec()).map(Duration::from_micros);
        reading.cpu.system = key(&stat, |it| it.system_usec()).map(Duration::from_micros);
    }
    if throttler == Some(Version::V2) {
        reading.counts[Count::Periods] = key(&stat, |it| it.nr_periods());
        reading.counts[Count::ThrottledPeriods] = key(&stat, |it| it.nr_throttled());
        reading.counts[Count::ThrottledNanoseconds] =
            key(&stat, |it| it.throttled_usec()).map(|time| time.saturating_mul(1000));
        reading.cpu.burst_periods = key(&stat, |it| it.nr_bursts());
        reading.cpu.burst = key(&stat, |it| it.burst_usec()).map(Duration::from_micros);
    }
}

fn read_v1_time(files: &mut Reader<'_>, needs: Needs, reading: &mut Reading) {
    let per_processor = &mut reading.lists.per_processor;
    if needs.has(Need::CpuPerProcessor) {
        files.rows(sources::V1_CPU_USAGE_PERCPU, |row| {
            per_processor.push((row.cpu(), Duration::from_nanos(row.usage())));
        });
    }
    let sum = (per_processor.iter().map(|&(_, time)| time)).reduce(Duration::saturating_add);
    if needs.has(Need::CpuTime) {
        reading.usage.cpu = Field::from(sum)
            .or_if_absent(|| files.read(sources::V1_CPU_USAGE).map(Duration::from_nanos));
    }
    if needs.has(Need::CpuModes) {
        let modes = files.read(sources::V1_CPU_MODES);
        let time = |ticks: u64| Duration::from_millis(ticks.saturating_mul(TICK_MILLISECONDS));
        reading.cpu.user = key(&modes, |it| it.user()).map(time);
        reading.cpu.system = key(&modes, |it| it.system()).map(time);
    }
}
