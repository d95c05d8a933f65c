//! What is kept of a cgroup between scrapes, from its discovery to its removal.

use std::sync::Arc;
use std::time::Instant;

use super::dates::{Birth, Dates};
use super::memory::Intake;
use super::workloads::Workloads;
use crate::cgroups::{Failure, Observer, Tree};
use crate::identity::Handle;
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
    /// No walk follows, so new workloads have to be handed to the sampler here.
    pub is_between_scrapes: bool,
}

impl Tracker<'_> {
    /// Brings `tree`, which has memory for `room` cgroups, in line with the host.
    pub fn sync(&mut self, tree: &mut Tree<State>, room: usize) -> Result<(), Failure> {
        // The filters need the claims beforehand. But a bundle is written before its cgroup is
        // made, so only a look afterwards is sure to find that of each new cgroup.
        match self.is_between_scrapes {
            true => self.workloads.resolver.read_claims_since(Instant::now()),
            false => self.workloads.resolver.read_claims(),
        }
        tree.sync(room, self)?;
        if self.workloads.resolver.settle_claims() {
            self.follow_claims(tree);
        }
        Ok(())
    }

    /// Starts over with the cgroups whose claim is new or has moved, and with those below them.
    fn follow_claims(&mut self, tree: &mut Tree<State>) {
        let mut claimed_depth = None;
        tree.for_each_state(|path, depth, state| {
            claimed_depth.take_if(|claimed| depth <= *claimed);
            let resolver = &mut self.workloads.resolver;
            if claimed_depth.is_none() && resolver.has_outdated_claim(path, state.handle) {
                claimed_depth = Some(depth);
            }
            if claimed_depth.is_some() {
                state.handle.inspect(|&handle| resolver.forget(handle));
                state.handle = self.track(path);
            }
        });
    }

    fn track(&mut self, path: &[u8]) -> Option<Handle> {
        let handle = self.workloads.track(path);
        if self.is_between_scrapes && self.workloads.resolver.get(handle).0.is_head {
            self.workloads.discover(path);
        }
        handle
    }
}

impl Observer for Tracker<'_> {
    type State = State;

    fn has_room_for(&mut self, path: &[u8]) -> bool {
        let claims = self.workloads.resolver.claims();
        let is_container_or_pod = claims.read(|paths| paths.is_container_or_pod(path));
        let text = || Subject::of_cgroup(path, &self.workloads.resolver.look_up(path)).bytes();
        (self.intake.as_mut()).is_none_or(|it| it.admits(path, is_container_or_pod, text))
    }

    fn added(&mut self, path: &[u8], modified: Option<u64>) -> State {
        let handle = self.track(path);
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
        let head = (self.workloads.resolver.claims()).read(|paths| paths.head_of(path));
        for path in head.into_iter().chain([path]) {
            self.workloads.ledger.forget(path);
        }
        self.removed(state);
    }
}
