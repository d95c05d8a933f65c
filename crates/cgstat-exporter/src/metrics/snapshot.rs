//! The result of one collection: numbers, in a column for each family.

use std::fmt::{self, Write};
use std::time::Duration;

use crate::identity::RuntimeStatus;
use crate::metrics::{Collectors, Family, Labels, Scale, pack_time, push_label, unpack_time};

/// Labels that tell apart the samples of one subject, such as a device. Valid in one snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Detail(u32);

impl Detail {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub value: u64,
    pub subject: u32,
    pub detail: Detail,
}

/// What a person asks first about a scrape.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// `v1`, `v2` or `hybrid`.
    pub mode: &'static str,
    /// The tree is a cgroup namespace's, so the host's other cgroups are hidden.
    pub is_namespaced: bool,
    pub cgroups: usize,
    pub containers: usize,
    pub runtimes: Vec<RuntimeStatus>,
    pub duration: Duration,
    pub cpu_time: Duration,
}

#[derive(Debug)]
pub struct Snapshot {
    pub summary: Summary,
    pub taken_at: Duration,
    /// The exporter's own metrics, already as text.
    pub own_metrics: String,
    collectors: Collectors,
    subjects: Vec<Labels>,
    columns: Vec<Vec<Sample>>,
    detail_text: String,
    /// Where each detail starts in `detail_text`, and where the last one ends.
    detail_bounds: Vec<usize>,
    scratch: String,
}

/// Filling.
impl Snapshot {
    pub fn new(collectors: Collectors) -> Self {
        Self {
            summary: Summary::default(),
            taken_at: Duration::ZERO,
            own_metrics: String::new(),
            collectors,
            subjects: Vec::new(),
            columns: vec![Vec::new(); Family::ALL.len()],
            detail_text: String::new(),
            detail_bounds: vec![0, 0],
            scratch: String::new(),
        }
    }

    /// An empty snapshot with room for as much as this one holds.
    pub fn sized_alike(&self) -> Self {
        let mut next = Self::new(self.collectors);
        next.subjects.reserve_exact(self.subjects.len());
        next.detail_text.reserve_exact(self.detail_text.len());
        next.detail_bounds.reserve_exact(self.detail_bounds.len());
        for (column, last) in next.columns.iter_mut().zip(&self.columns) {
            column.reserve_exact(last.len());
        }
        next
    }

    /// Empties the snapshot, and gives back the memory of a spike that has passed.
    pub fn clear(&mut self) {
        fn clear<T>(items: &mut Vec<T>) {
            items.shrink_to(items.len() * 2);
            items.clear();
        }
        clear(&mut self.subjects);
        self.columns.iter_mut().for_each(clear);
        clear(&mut self.detail_bounds);
        self.detail_bounds.extend([0, 0]);
        self.detail_text.shrink_to(self.detail_text.len() * 2);
        self.detail_text.clear();
        self.own_metrics.clear();
        self.summary = Summary::default();
    }

    /// Makes the following samples be about `labels`: a cgroup, say, or the machine.
    pub fn begin(&mut self, labels: &Labels) {
        self.subjects.push(labels.clone());
    }

    /// Takes back the latest subject and its samples.
    pub fn discard_subject(&mut self) {
        self.subjects.pop();
        let discarded = self.subjects.len() as u32;
        for column in &mut self.columns {
            while column
                .pop_if(|sample| sample.subject == discarded)
                .is_some()
            {}
        }
    }

    pub fn detail(&mut self, pairs: &[(&str, &[u8])]) -> Detail {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        for (name, value) in pairs {
            push_label(&mut text, name, value);
        }
        let detail = self.escaped_detail(&text);
        self.scratch = text;
        detail
    }

    /// For a value that needs no escaping.
    pub fn formatted_detail(&mut self, name: &str, value: fmt::Arguments<'_>) -> Detail {
        // Writing to a String cannot fail.
        let _ = write!(self.detail_text, "{name}=\"{value}\"");
        self.escaped_detail("")
    }

    /// Takes text that [`push_label`] wrote.
    pub fn escaped_detail(&mut self, escaped: &str) -> Detail {
        self.detail_text.push_str(escaped);
        self.detail_bounds.push(self.detail_text.len());
        Detail(self.detail_bounds.len() as u32 - 2)
    }

    /// Adds a sample, unless the value is absent or the family's collector is off.
    #[inline]
    pub fn put(&mut self, family: Family, value: impl Into<Option<u64>>) {
        self.put_with(family, Detail::default(), value);
    }

    pub fn put_time(&mut self, family: Family, time: Option<Duration>) {
        self.put(family, time.map(pack_time));
    }

    #[inline]
    pub fn put_with(&mut self, family: Family, detail: Detail, value: impl Into<Option<u64>>) {
        let is_on = family
            .definition()
            .collector
            .is_none_or(|on| self.collectors.has(on));
        if let (true, Some(value), Some(subject)) =
            (is_on, value.into(), self.subjects.len().checked_sub(1))
        {
            self.columns[family as usize].push(Sample {
                value,
                subject: subject as u32,
                detail,
            });
        }
    }
}

/// Reading.
impl Snapshot {
    pub fn collectors(&self) -> Collectors {
        self.collectors
    }

    #[inline]
    pub fn column(&self, family: Family) -> &[Sample] {
        &self.columns[family as usize]
    }

    #[inline]
    pub fn subjects(&self) -> &[Labels] {
        &self.subjects
    }

    pub fn detail_count(&self) -> usize {
        self.detail_bounds.len() - 1
    }

    #[inline]
    pub fn detail_text(&self, detail: Detail) -> &str {
        let index = detail.index();
        &self.detail_text[self.detail_bounds[index]..self.detail_bounds[index + 1]]
    }

    /// Each sample's subject and value, in the family's unit.
    pub fn values(&self, family: Family) -> impl Iterator<Item = (&Labels, f64)> {
        self.column(family).iter().map(move |sample| {
            let value = match family.definition().scale {
                Scale::Whole => sample.value as f64,
                Scale::Signed => sample.value.cast_signed() as f64,
                Scale::Millionths => sample.value as f64 / 1e6,
                Scale::Seconds => unpack_time(sample.value).as_secs_f64(),
            };
            (&self.subjects[sample.subject as usize], value)
        })
    }

    /// The number of samples, without the exporter's own.
    pub fn series(&self) -> usize {
        self.columns.iter().map(Vec::len).sum()
    }
}
