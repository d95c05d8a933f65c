//! Samples each workload in turn. Nothing here allocates.

use std::collections::LinkedList;
use std::sync::Weak;
use std::time::{Duration, Instant};

use super::meter::{Baseline, Glance};
use super::pace::Pace;
use super::track::Track;
use crate::cgroups::{GaugeFiles, GaugeReader, Gauges, Presence};
use crate::model::Peaks;

/// A new cgroup may still be getting its files, so so many samples look for those that are missing.
const SETTLING_SAMPLES: u8 = 4;

/// A list, so that the thread that makes an entry also allocates its place.
pub type Entries = LinkedList<Entry>;

pub struct Entry {
    track: Weak<Track>,
    files: GaugeFiles,
    baseline: Baseline,
    /// When it was last sampled, or else when it was made.
    sampled: Duration,
    settling: u8,
}

impl Entry {
    pub fn new(track: Weak<Track>, files: GaugeFiles, now: Duration) -> Self {
        Self {
            track,
            files,
            baseline: Baseline::default(),
            sampled: now,
            settling: SETTLING_SAMPLES,
        }
    }
}

pub struct Rounds {
    pace: Pace,
    /// All times are since this.
    epoch: Instant,
    gauges: Gauges,
    entries: Entries,
}

impl Rounds {
    pub fn new(pace: Pace, epoch: Instant, gauges: Gauges) -> Self {
        Self {
            pace,
            epoch,
            gauges,
            entries: Entries::new(),
        }
    }

    pub fn held_files(&self) -> usize {
        self.gauges.held_files()
    }

    pub fn limit_held_files(&mut self, limit: usize) {
        let files = self.entries.iter_mut().map(|entry| &mut entry.files);
        self.gauges.limit_held_files(limit, files);
    }

    /// Takes the first sample of each. Returns the longest that one has waited for it.
    pub fn admit(&mut self, mut entries: Entries) -> Duration {
        let wait = self.sample_each(&mut entries);
        self.entries.append(&mut entries);
        wait
    }

    /// Returns the longest time for which a workload has gone without a sample.
    pub fn sample_all(&mut self) -> Duration {
        let mut entries = std::mem::take(&mut self.entries);
        let gap = self.sample_each(&mut entries);
        self.entries = entries;
        gap
    }

    fn sample_each(&mut self, entries: &mut Entries) -> Duration {
        let mut longest = Duration::ZERO;
        let has_ended = |entry: &mut Entry| {
            let gap = self.sample(entry);
            longest = longest.max(gap.unwrap_or_default());
            if gap.is_none() {
                self.gauges.close(&mut entry.files);
            }
            gap.is_none()
        };
        entries.extract_if(has_ended).for_each(drop);
        longest
    }

    /// Returns the time since its last sample, or `None` if the workload has ended.
    fn sample(&mut self, entry: &mut Entry) -> Option<Duration> {
        let (track, last) = (entry.track.upgrade()?, entry.sampled);
        if track.begin_sample() || entry.settling > 0 {
            entry.settling = entry.settling.saturating_sub(1);
            entry.files.retry_missing();
        }
        let offered = track.offered();
        let mut presence = self.read(&track, entry, offered);
        if presence == Presence::Removed {
            (entry.baseline, entry.settling) = (Baseline::default(), SETTLING_SAMPLES);
            presence = self.read(&track, entry, offered);
        }
        match presence {
            Presence::There((now, peaks)) => {
                track.publish(peaks, offered);
                entry.sampled = now;
                Some(now.saturating_sub(last))
            }
            Presence::Vacant if track.release() => None,
            _ => Some(self.epoch.elapsed().saturating_sub(last)),
        }
    }

    /// Gives the time of the sample, and the peaks with it.
    fn read(
        &mut self,
        track: &Track,
        entry: &mut Entry,
        offered: Option<u64>,
    ) -> Presence<(Duration, Peaks)> {
        let (pace, epoch, baseline) = (self.pace, self.epoch, &mut entry.baseline);
        self.gauges.read(&mut entry.files, |files| {
            let glance = glance(files, epoch);
            let read = || files.unreclaimable_memory(glance.memory_usage?);
            let peaks = track.with_meter(|meter| {
                meter.sample(pace, baseline, glance, read);
                offered.inspect(|&bytes| meter.add_unreclaimable(bytes));
            });
            (glance.after, peaks)
        })
    }
}

fn glance(files: &mut GaugeReader<'_>, epoch: Instant) -> Glance {
    Glance {
        before: epoch.elapsed(),
        cpu_time: files.cpu_time(),
        after: epoch.elapsed(),
        memory_usage: files.memory_usage(),
    }
}
