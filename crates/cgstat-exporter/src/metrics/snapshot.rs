//! The result of one collection: numbers, in a column for each family.

use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::collector::Collectors;
use super::contents::Contents;
use super::escape::{find_label, push_label};
use super::families::Family;
use super::family::{Scale, pack_time, unpack_time};
use super::rise::Rise;
use super::subject::Subject;
use crate::model::RuntimeStatus;

/// A subject's place in one snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubjectId(u32);

impl SubjectId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How a subject relates to the workloads that are running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Head,
    /// A cgroup below a head.
    Inner,
    /// A cgroup that is in no workload.
    Outside,
    /// No live cgroup: the machine, say, or a workload that has ended.
    Other,
}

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
    pub cgroups: usize,
    pub containers: usize,
    pub runtimes: Vec<RuntimeStatus>,
    /// The topic of each thing that the scrape lacks, and the cause with its cure.
    pub missing: Vec<(&'static str, Arc<str>)>,
    pub duration: Duration,
    pub cpu_time: Duration,
    /// The bytes that clients may pin between them under the memory limit, if there is one.
    pub room_for_readers: Option<usize>,
    /// The middle of the walk, and of the last one that read pressure afresh.
    pub read_at: Option<Instant>,
    pub pressure_read_at: Option<Instant>,
    /// A limit has left some out.
    pub lacks_cgroups: bool,
    /// Flags leave out what is no workload, and some containers.
    pub has_only_workloads: bool,
    pub has_only_some_containers: bool,
    /// The running containers that flags leave out, and the bytes of their labels.
    pub left_out: usize,
    pub left_out_bytes: usize,
    pub peaks_are_late: bool,
    /// The mount keeps a cgroup's OOM kills out of its parents' totals.
    pub kills_are_local: bool,
    pub rises: Vec<Rise>,
    /// The containers whose health is 0 only because they have yet to pass a check.
    pub starting: Vec<SubjectId>,
}

#[derive(Debug)]
pub struct Snapshot {
    pub summary: Summary,
    pub taken_at: Duration,
    /// The exporter's own metrics, already as text.
    pub own_metrics: String,
    contents: Contents,
    subjects: Vec<Subject>,
    /// One for each subject.
    standings: Vec<Standing>,
    current: Option<SubjectId>,
    columns: Vec<Vec<Sample>>,
    detail_text: Vec<u8>,
    /// Where each detail starts in `detail_text`, and where the last one ends.
    detail_bounds: Vec<usize>,
    scratch: String,
}

/// Filling.
impl Snapshot {
    pub fn new(contents: impl Into<Contents>) -> Self {
        Self {
            summary: Summary::default(),
            taken_at: Duration::ZERO,
            own_metrics: String::new(),
            contents: contents.into(),
            subjects: Vec::new(),
            standings: Vec::new(),
            current: None,
            columns: vec![Vec::new(); Family::ALL.len()],
            detail_text: Vec::new(),
            detail_bounds: vec![0, 0],
            scratch: String::new(),
        }
    }

    /// An empty snapshot with room for as much as this one holds.
    pub fn sized_alike(&self) -> Self {
        let mut next = Self::new(self.contents);
        next.subjects.reserve_exact(self.subjects.len());
        next.standings.reserve_exact(self.subjects.len());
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
        // A new one has just been given the room that it needs.
        if self.subjects.is_empty() && self.detail_count() == 1 {
            return;
        }
        clear(&mut self.subjects);
        clear(&mut self.standings);
        self.current = None;
        self.columns.iter_mut().for_each(clear);
        clear(&mut self.detail_bounds);
        self.detail_bounds.extend([0, 0]);
        clear(&mut self.detail_text);
        self.own_metrics.clear();
        let mut last = std::mem::take(&mut self.summary);
        clear(&mut last.rises);
        clear(&mut last.starting);
        (self.summary.rises, self.summary.starting) = (last.rises, last.starting);
    }

    /// Makes the following samples be about `subject`.
    pub fn begin(&mut self, subject: &Subject) -> SubjectId {
        self.begin_as(subject, Standing::Other)
    }

    pub fn begin_as(&mut self, subject: &Subject, standing: Standing) -> SubjectId {
        self.subjects.push(subject.clone());
        self.standings.push(standing);
        *self
            .current
            .insert(SubjectId(self.subjects.len() as u32 - 1))
    }

    /// Goes back to an earlier subject, for families that no later subject has a sample of yet.
    pub fn resume(&mut self, subject: SubjectId) {
        self.current = Some(subject);
    }

    pub fn detail(&mut self, pairs: &[(&str, &[u8])]) -> Detail {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        for (name, value) in pairs {
            push_label(&mut text, name, value);
        }
        let detail = self.escaped_detail(text.as_bytes());
        self.scratch = text;
        detail
    }

    /// For a value that needs no escaping.
    pub fn formatted_detail(&mut self, name: &str, value: fmt::Arguments<'_>) -> Detail {
        // Writing to a Vec cannot fail.
        let _ = write!(self.detail_text, "{name}=\"{value}\"");
        self.escaped_detail(b"")
    }

    /// Takes text that [`push_label`] wrote.
    pub(super) fn escaped_detail(&mut self, escaped: &[u8]) -> Detail {
        self.detail_text.extend_from_slice(escaped);
        self.detail_bounds.push(self.detail_text.len());
        Detail(self.detail_bounds.len() as u32 - 2)
    }

    /// Adds a sample, unless the value is absent or the family is left out.
    #[inline]
    pub fn put(&mut self, family: Family, value: impl Into<Option<u64>>) {
        self.put_with(family, Detail::default(), value);
    }

    pub fn put_time(&mut self, family: Family, time: Option<Duration>) {
        self.put(family, time.map(pack_time));
    }

    #[inline]
    pub fn put_with(&mut self, family: Family, detail: Detail, value: impl Into<Option<u64>>) {
        let is_on = self.contents.has(family);
        if let (true, Some(value), Some(SubjectId(subject))) = (is_on, value.into(), self.current) {
            self.columns[family as usize].push(Sample {
                value,
                subject,
                detail,
            });
        }
    }
}

/// Reading.
impl Snapshot {
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// Those that are on, unless all their families are left out.
    pub fn collectors(&self) -> Collectors {
        self.contents.collectors()
    }

    #[inline]
    pub fn column(&self, family: Family) -> &[Sample] {
        &self.columns[family as usize]
    }

    #[inline]
    pub fn subjects(&self) -> &[Subject] {
        &self.subjects
    }

    pub fn subjects_with_ids(&self) -> impl Iterator<Item = (SubjectId, &Subject, Standing)> {
        let all = (0..)
            .map(SubjectId)
            .zip(&self.subjects)
            .zip(&self.standings);
        all.map(|((id, subject), &standing)| (id, subject, standing))
    }

    pub fn standings(&self) -> &[Standing] {
        &self.standings
    }

    /// The memory that it takes, without the subjects' labels, which it shares with the tree.
    pub fn bytes(&self) -> usize {
        let details = self.detail_text.len() + size_of_val(&self.detail_bounds[..]);
        let samples = self.series() * size_of::<Sample>();
        samples + details + size_of_val(&self.subjects[..]) + self.own_metrics.len()
    }

    pub fn detail_count(&self) -> usize {
        self.detail_bounds.len() - 1
    }

    #[inline]
    pub fn detail_text(&self, detail: Detail) -> &[u8] {
        self.detail_text_at(detail.index())
    }

    #[inline]
    pub fn detail_text_at(&self, index: usize) -> &[u8] {
        &self.detail_text[self.detail_bounds[index]..self.detail_bounds[index + 1]]
    }

    /// The value of one of a detail's labels, still escaped. Empty if it has no such label.
    pub fn label(&self, detail: Detail, name: &str) -> &[u8] {
        find_label(self.detail_text(detail), name)
    }

    /// Each sample's index into the subjects, and its value in the family's unit.
    pub fn values(&self, family: Family) -> impl Iterator<Item = (usize, f64)> {
        self.column(family).iter().map(move |sample| {
            let value = match family.definition().scale {
                Scale::Whole => sample.value as f64,
                Scale::Signed => sample.value.cast_signed() as f64,
                Scale::Millionths => sample.value as f64 / 1e6,
                Scale::Seconds => unpack_time(sample.value).as_secs_f64(),
            };
            (sample.subject as usize, value)
        })
    }

    /// The number of samples, without the exporter's own.
    pub fn series(&self) -> usize {
        self.columns.iter().map(Vec::len).sum()
    }
}
