//! Limits and weights.

use cgstat::{File, Limit, Value, Version, v1, v2};

use crate::cgroups::mounts::Subsystem::{self, Cpu, Memory, Pids};
use crate::cgroups::reader::{Reader, Source};
use crate::model::{Field, Need, Needs, Setting, Settings};

/// Must be the first thing that is read through `files`.
pub fn settings(files: &mut Reader<'_>, needs: Needs) -> Settings {
    let mut settings = Settings::default();
    read_memory(files, needs, &mut settings);
    read_cpu(files, needs, &mut settings);
    if needs.has(Need::ThreadLimit) {
        settings.pids_limit = limit(files, Pids, v2::PIDS_MAX);
    }
    settings.is_current = !files.has_faults();
    settings
}

fn read_cpu(files: &mut Reader<'_>, needs: Needs, settings: &mut Settings) {
    settings.is_cpu_v1 = files.version(Cpu) == Some(Version::V1);
    if needs.has(Need::CpuQuota) && settings.is_cpu_v1 {
        settings.cpu_quota = limit(files, Cpu, v1::CPU_CFS_QUOTA_US);
        settings.cpu_period = number(read(files, Cpu, v1::CPU_CFS_PERIOD_US));
    } else if needs.has(Need::CpuQuota) {
        let max = read(files, Cpu, v2::CPU_MAX);
        settings.cpu_quota = Setting::new(max.map(|max| max.quota()));
        settings.cpu_period = number(max.map(|max| max.period()));
    }
    if needs.has(Need::CpuWeight) {
        let file = if settings.is_cpu_v1 {
            v1::CPU_SHARES
        } else {
            v2::CPU_WEIGHT
        };
        settings.cpu_weight = number(read(files, Cpu, file));
    }
}

fn read_memory(files: &mut Reader<'_>, needs: Needs, settings: &mut Settings) {
    settings.is_memory_v1 = files.version(Memory) == Some(Version::V1);
    let [memory_limit, swap_limit, reservation] = match settings.is_memory_v1 {
        true => [
            v1::MEMORY_LIMIT_IN_BYTES,
            v1::MEMORY_MEMSW_LIMIT_IN_BYTES,
            v1::MEMORY_SOFT_LIMIT_IN_BYTES,
        ],
        false => [v2::MEMORY_MAX, v2::MEMORY_SWAP_MAX, v2::MEMORY_MIN],
    };
    if needs.has(Need::MemoryLimit) {
        settings.memory_limit = limit(files, Memory, memory_limit);
    }
    if needs.has(Need::SwapLimit) {
        settings.swap_limit = limit(files, Memory, swap_limit);
    }
    if needs.has(Need::MemoryReservation) {
        settings.memory_reservation = limit(files, Memory, reservation);
    }
    let depends_on_hierarchy = [Need::MemoryStat, Need::Swap, Need::InheritedLimits];
    if settings.is_memory_v1 && needs.has_any(&depends_on_hierarchy) {
        let is_hierarchical = read(files, Memory, v1::MEMORY_USE_HIERARCHY);
        settings.is_memory_flat = is_hierarchical == Field::Present(false);
    }
    if !settings.is_memory_v1 && needs.has(Need::MemoryHigh) {
        settings.memory_high = limit(files, Memory, v2::MEMORY_HIGH);
    }
    if !settings.is_memory_v1 && needs.has(Need::MemoryLow) {
        settings.memory_low = limit(files, Memory, v2::MEMORY_LOW);
    }
}

fn read<T: Value>(files: &mut Reader<'_>, subsystem: Subsystem, file: File<T>) -> Field<T> {
    files.read(Source::transient(subsystem, file))
}

fn limit(files: &mut Reader<'_>, subsystem: Subsystem, file: File<Limit>) -> Setting {
    Setting::new(read(files, subsystem, file))
}

fn number(value: Field<u64>) -> Setting {
    Setting::new(value.map(Limit::Value))
}
