//! One tracked container, and how far the search for its record has come.

use std::sync::Arc;

use super::finder::{ProcessFinder, Processes};
use super::path::{Ending, Place};
use crate::host::{Fault, ProcessProof, Users};
use crate::model::{self, ContainerId, Identity, Metadata, Pid, Role};
use crate::runtimes::{Gap, Network, Record, Seen};

pub struct Container {
    pub id: ContainerId,
    pub place: Arc<Place>,
    pub ending: Ending,
    pub state: State,
    pub identity: Arc<Identity>,
    pub processes: Processes,
    pub proof: ProcessProof,
    /// For how many scrapes in a row no record has said that it runs.
    pub doubts: u8,
}

pub enum State {
    /// Every store that may hold it has yet to be asked.
    Unsearched,
    /// Every store said that it is not there, so only those that change are asked again.
    Unknown,
    /// A store could not say whether it is there.
    Blocked(Fault),
    Found(Box<Found>),
    /// Another cgroup stands for this ID.
    Duplicate,
    /// The ID is that of a runtime's pod, whose cgroup only looks like a container's.
    Pod,
}

#[derive(Default)]
pub struct Found {
    /// An index into `Stores::known`.
    pub store: u16,
    pub seen: Seen,
    /// Why the latest attempt to read the record failed.
    pub fault: Option<Fault>,
    pub gap: Option<(&'static Gap, Fault)>,
    /// As the runtime recorded it; it may have ended since.
    pub pid: Option<Pid>,
    pub network: Network,
    pub is_sandbox: bool,
}

impl Found {
    pub fn new(store: u16) -> Self {
        Self {
            store,
            ..Self::default()
        }
    }
}

impl Container {
    pub fn new(id: ContainerId, ending: Ending, place: Arc<Place>) -> Self {
        Self {
            identity: unnamed(id, place.is_head),
            id,
            place,
            ending,
            state: State::Unsearched,
            processes: Processes::default(),
            proof: ProcessProof::default(),
            doubts: 0,
        }
    }

    pub fn found(&self) -> Option<&Found> {
        match &self.state {
            State::Found(found) => Some(found),
            _ => None,
        }
    }

    /// An index into `Stores::known`.
    pub fn store(&self) -> Option<usize> {
        Some(self.found()?.store.into())
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.state, State::Blocked(_))
    }

    /// Whether this is the one cgroup that stands for a container.
    pub fn is_chosen(&self) -> bool {
        !matches!(self.state, State::Duplicate | State::Pod)
    }

    /// Starts over in a state other than `Found`, without a name.
    pub fn reset(&mut self, state: State) {
        self.state = state;
        self.identity = unnamed(self.id, self.place.is_head && self.is_chosen());
        self.processes = Processes::default();
    }

    pub fn member(&self, finder: &mut ProcessFinder) -> Option<Pid> {
        self.member_that(finder, |_| true)
    }

    pub fn member_that(
        &self,
        finder: &mut ProcessFinder,
        is_wanted: impl FnMut(&Pid) -> bool,
    ) -> Option<Pid> {
        let hex = self.id.hex();
        let [id, suffix] = self.ending.of(&hex);
        finder.find([&self.place.stem, id, suffix], is_wanted)
    }

    pub fn apply(&mut self, record: Record) {
        if let State::Found(found) = &mut self.state {
            (found.fault, found.gap, found.pid) = (None, record.gap, record.pid);
            (found.network, found.is_sandbox) = (record.network, record.is_sandbox);
        }
        self.edit_metadata(|metadata| {
            // A start time that came from the PID file is not in the record.
            let started = record.metadata.started.or(metadata.started);
            *metadata = Metadata {
                started,
                ..record.metadata
            }
        });
    }

    pub fn edit_metadata(&mut self, edit: impl FnOnce(&mut Metadata)) {
        if let Role::Container(container) = &mut Arc::make_mut(&mut self.identity).role {
            edit(container.metadata.get_or_insert_default());
        }
    }

    /// `uid` is the user whose rootless runtime it belongs to, as far as is known.
    pub fn set_owner(&mut self, uid: Option<u32>, users: &mut Users) {
        let known = self.identity.owner.as_ref();
        // An account without a name is asked for again only if the file of accounts was faulty.
        let is_settled = known.is_none_or(|user| !user.name.is_empty() || !users.was_faulty());
        if known.map(|user| user.uid) != uid || !is_settled {
            let owner = uid.map(|uid| users.user(uid));
            if owner != self.identity.owner {
                Arc::make_mut(&mut self.identity).owner = owner;
            }
        }
    }
}

fn unnamed(id: ContainerId, is_head: bool) -> Arc<Identity> {
    Arc::new(Identity {
        role: Role::Container(model::Container { id, metadata: None }),
        is_head,
        owner: None,
    })
}
