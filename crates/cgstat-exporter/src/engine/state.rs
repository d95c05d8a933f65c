//! What is kept of a cgroup between scrapes, from its discovery to its removal.

use std::sync::Arc;

use super::dates::{Birth, Dates};
use super::memory::Intake;
use super::workloads::Workloads;
use crate::cgroups::Observer;
use crate::identity::{Handle, head_of, is_container_or_pod};
use crate::metrics::Subject;
use crate::model::{Identity, Inode, Settings};

pub struct State {
    pub handle: Option<Handle>,
    /// Made on first use, and again when the identity has changed.
    subject: Option<Subject>,
    pub birth: Birth,
    /// The last that was known. On v1 the memory directory may be removed before the others.
    pub inode: Inode,
    pub settings: Settings,
}

impl State {
    pub fn subject(&mut self, path: &[u8], identity: &Arc<Identity>) -> Subject {
        self.subject.take_if(|subject| !subject.is_of(identity));
        (self.subject)
            .get_or_insert_with(|| Subject::of_cgroup(path, identity))
            .clone()
    }
}

/// Follows the tree through one update.
pub struct Tracker<'a> {
    pub workloads: &'a mut Workloads,
    pub dates: &'a Dates,
    pub intake: Option<Intake>,
}

impl Observer for Tracker<'_> {
    type State = State;

    fn has_room_for(&mut self, path: &[u8]) -> bool {
        let text = || Subject::of_cgroup(path, &self.workloads.resolver.look_up(path)).bytes();
        (self.intake.as_mut()).is_none_or(|it| it.admits(path, is_container_or_pod(path), text))
    }

    fn added(&mut self, path: &[u8], modified: Option<u64>) -> State {
        let handle = self.workloads.resolver.track(path);
        if self.workloads.resolver.get(handle).0.is_head {
            self.workloads.mark_holders(path);
        }
        let processes = || self.workloads.probe.some_processes(path);
        let birth = modified.map(|modified| self.dates.birth(modified, processes));
        State {
            handle,
            subject: None,
            birth: birth.unwrap_or_default(),
            inode: Inode::default(),
            settings: Settings::default(),
        }
    }

    fn removed(&mut self, state: State) {
        if let Some(handle) = state.handle {
            self.workloads.resolver.forget(handle);
        }
    }

    fn left_out(&mut self, path: &[u8], state: State) {
        // Its own history would take its absence for an exit, and its head's would count it twice.
        for path in head_of(path).into_iter().chain([path]) {
            self.workloads.ledger.forget(path);
        }
        self.removed(state);
    }
}
