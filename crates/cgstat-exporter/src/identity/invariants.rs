//! What the walk and the ledger rely on, whatever a cgroup is called.

use super::path::{Claimant, Paths, Shape};
use crate::model::{Component, Container, Identity, PodName, Role, WorkloadKind, paths_down_to};

/// Checks `path` against its ancestors, and returns what it says of the cgroup.
pub fn check(path: &[u8]) -> Identity {
    // A bundle may name any cgroup.
    let claimant = Claimant {
        id: [0; 32].into(),
        runtime: 0,
    };
    for divisor in 1..4 {
        let claims = |it: Component<'_>| it.path.len().is_multiple_of(divisor).then_some(claimant);
        check_with(Paths(&claims), path);
    }
    check_with(Paths::UNCLAIMED, path)
}

fn check_with(paths: Paths<'_>, path: &[u8]) -> Identity {
    let head_of = |path| paths.head_of(path);
    let (identity, head) = (identity(paths, path), head_of(path));
    assert_eq!(identity.is_head, head == Some(path));
    assert_eq!(paths.is_inner(path), head.is_some() && !identity.is_head);
    assert_eq!(identity.workload().is_some(), identity.is_head);
    if identity.is_head {
        assert!(!identity.title().is_empty(), "a workload has no name");
    }

    let above = Component::last_of(path).map(Component::above);
    let ancestors: Vec<_> = paths_down_to(above.unwrap_or_default()).collect();
    let Some(head) = head else {
        let is_free = |ancestor: &&[u8]| paths.head_of(ancestor).is_none();
        assert!(ancestors.iter().all(is_free), "it has left its workload");
        return identity;
    };
    assert!(head == path || ancestors.contains(&head));
    assert_eq!(head_of(head), Some(head), "its head is none");
    // Workloads do not nest: whatever else on the way passes for a head is known to be a holder.
    let holders = paths.holders_of(head);
    for ancestor in ancestors.into_iter().filter(|&it| it != head) {
        let passes_for_head = head_of(ancestor) == Some(ancestor);
        assert_eq!(holders.contains(&ancestor), passes_for_head);
        if ancestor.len() > head.len() {
            assert_eq!(head_of(ancestor), Some(head), "the workload has a gap");
        }
    }
    let kind = self::identity(paths, head).workload();
    let may_hold_more = [
        WorkloadKind::Service,
        WorkloadKind::Scope,
        WorkloadKind::SlurmJob,
    ];
    if head != path && !may_hold_more.contains(&kind.unwrap()) {
        assert_eq!(identity.role, Role::Plain, "it passes for the host's");
    }
    identity
}

fn identity(paths: Paths<'_>, path: &[u8]) -> Identity {
    let (role, is_head) = match paths.classify(path) {
        None => (Role::Plain, false),
        Some(Shape::Pod(_)) => (Role::Pod(PodName::default()), false),
        Some(Shape::Described(description)) => return description.identity,
        Some(Shape::Container { id, ending, place }) => {
            let ending = ending.of(&id.hex()).concat();
            assert_eq!([&place.stem[..], &ending].concat(), path);
            assert!(place.runtimes().next().is_some());
            (
                Role::Container(Container { id, metadata: None }),
                place.is_head,
            )
        }
    };
    Identity {
        role,
        is_head,
        owner: None,
    }
}
