//! Tells the stores that a runtime uses from those that it has left behind.
//!
//! A root is usually moved by copying it, so the old one goes on holding the same IDs, with records
//! that say that the containers have stopped.

use std::time::Instant;

use super::container::Container;
use super::containers::Containers;
use super::sources::Sources;
use super::standing::{Abandonment, Basis};
use crate::host::{Fault, MountViews};
use crate::model::{ContainerId, Need};
use crate::runtimes::Seen;

/// A start is recorded a moment after its cgroup appears, so one scrape proves nothing.
const SCRAPES_TO_INQUIRE: u8 = 2;
/// After so many, the other stores are asked about a container only with each inquiry.
const SCRAPES_OF_ASKING: u8 = 4;

/// Counts one more scrape for each container that is in doubt. The first may be the only one.
pub fn count_doubts(containers: &mut Containers, sources: &Sources, is_first: bool) {
    let step = if is_first { SCRAPES_TO_INQUIRE } else { 1 };
    for (_, container) in containers.iter_mut() {
        container.doubts = match is_in_doubt(container, sources) {
            true => container.doubts.saturating_add(step),
            false => 0,
        };
    }
}

pub fn needs_inquiry(container: &Container) -> bool {
    container.found().is_none() || container.doubts >= SCRAPES_TO_INQUIRE
}

/// Whether no store has the container, or the one that does is unaware that it runs.
fn is_in_doubt(container: &Container, sources: &Sources) -> bool {
    let Some(index) = container.store() else {
        return true;
    };
    let metadata = container.identity.metadata();
    metadata.is_some_and(|metadata| match metadata.life {
        Some(life) => !life.state.has_process(),
        None => {
            sources.stores.standings[index].basis == Basis::Guessed && gives_states(index, sources)
        }
    })
}

fn gives_states(index: usize, sources: &Sources) -> bool {
    sources.stores.known[index].runtime.lists_stopped()
        && sources.context.needs.has(Need::StoppedContainers)
}

/// Abandons stores and takes them back, and returns whether it did. Unless a container is in doubt,
/// it reads no file.
pub fn review(containers: &Containers, sources: &mut Sources, has_inquired: bool) -> bool {
    let (upheavals, now) = (sources.stores.upheavals, Some(Instant::now()));
    let mut is_blocked = false;
    for container in containers.iter() {
        let life = container.identity.metadata().and_then(|it| it.life);
        if let Some(index) = container.store()
            && life.is_none_or(|life| life.state.has_process())
        {
            sources.stores.standings[index].used = now;
        }
        is_blocked |= container.is_blocked();
        if container.doubts > 0
            && (has_inquired || container.doubts <= SCRAPES_OF_ASKING)
            && is_in_doubt(container, sources)
        {
            ask_other_stores(container, sources);
        }
    }
    judge_suspects(containers, sources);
    // A store that is closed to us may be the one in use.
    if !is_blocked {
        sources.stores.abandon_guesses();
    }
    sources.stores.upheavals > upheavals
}

/// The store whose record says that the container runs is the true one.
fn ask_other_stores(container: &Container, sources: &mut Sources) {
    let (stores, own) = (&sources.stores, container.store());
    let others: Vec<_> = match own.map(|own| &stores.known[own]) {
        Some(store) => stores.of(store.runtime, store.user).into(),
        None => (container.place.runtimes())
            .flat_map(|it| [None, container.place.user].map(|user| stores.of(it, user)))
            .flatten()
            .copied()
            .filter(|&index| !stores.standings[index].is_active())
            .collect(),
    };
    for index in others.into_iter().filter(|&index| Some(index) != own) {
        let abandoned = sources.stores.standings[index].abandoned;
        let is_its = match runs_from(index, &container.id, sources) {
            Ok(Some(runs)) => runs,
            // Its record has no state, or cannot be read, which is then reported.
            Ok(None) | Err(Fault::Denied) => {
                own.is_none()
                    && (abandoned == Some(Abandonment::Unused) || !gives_states(index, sources))
            }
            Err(_) => false,
        };
        if is_its {
            sources.stores.set_abandoned(index, None);
            sources.stores.standings[index].used = Some(Instant::now());
            if let Some(own) = own {
                (sources.stores).set_abandoned(own, Some(Abandonment::Outdated));
            }
            return;
        }
    }
}

fn runs_from(index: usize, id: &ContainerId, sources: &mut Sources) -> Result<Option<bool>, Fault> {
    sources.stores.follow_symlink(index, &sources.context.host);
    let store = &mut sources.stores.known[index];
    let runtime = store.runtime;
    let record = store.open().and_then(|dir| {
        runtime.begin(store, &dir)?;
        runtime.holds(store, &dir, id)?;
        store.load(&dir, id, &mut Seen::default(), &mut sources.context)
    });
    runtime.end(store);
    Ok(record?.and_then(|it| Some(it.metadata.life?.state.has_process())))
}

/// A suspect stays if a container runs from it, or if it may be the true root under another name.
fn judge_suspects(containers: &Containers, sources: &mut Sources) {
    let mut views = None;
    while let Some((index, true_root)) = sources.stores.suspects.pop_first() {
        let runs = |it: &Container| it.store() == Some(index) && !is_in_doubt(it, sources);
        if !sources.stores.standings[index].is_active() || containers.iter().any(runs) {
            continue;
        }
        let (host, store) = (&sources.context.host, &sources.stores.known[index]);
        let views = views.get_or_insert_with(|| MountViews::read(host));
        if !views.may_show(&store.root.path, store.dir, &true_root, host) {
            (sources.stores).set_abandoned(index, Some(Abandonment::Outdated));
        }
    }
}
