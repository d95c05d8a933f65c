//! The bundles in one state directory of containerd's, in all of its namespaces.
//!
//! A folder is listed again only when it has changed, so a scan that finds nothing new costs a
//! `stat` for each namespace.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::oci::Layout;
use super::whereabouts::Whereabouts;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::model::{ContainerId, Origin};

const MAX_NAMESPACES: usize = 1024;
/// In all namespaces together.
const MAX_BUNDLES: usize = 65_536;
/// Docker's containers are named from its own records.
const DOCKER_NAMESPACE: &str = "moby";

#[derive(Default)]
pub struct Bundles {
    listed: Fingerprint,
    /// Why the namespaces could not all be listed.
    fault: Option<Fault>,
    namespaces: BTreeMap<Box<str>, Namespace>,
    /// The folder of each container, as `NAMESPACE/NAME`.
    by_id: HashMap<ContainerId, Arc<str>>,
    /// Rises whenever a bundle comes, goes or changes.
    version: u64,
}

struct Namespace {
    origin: Arc<Origin>,
    listed: Fingerprint,
    /// Why its bundles could not all be listed.
    fault: Option<Fault>,
    /// By `NAMESPACE/NAME`.
    bundles: BTreeMap<Arc<str>, Bundle>,
    has_unread: bool,
}

pub struct Bundle {
    /// Made up, unless the bundle or its cgroup is named by one.
    pub id: ContainerId,
    pub whereabouts: Vec<Whereabouts>,
    /// What its container lacks and what would cure that, for the log.
    pub complaint: Option<Arc<str>>,
    is_dockers: bool,
    is_read: bool,
    seen: Fingerprint,
}

impl Bundles {
    /// Brings the list up to date with `dir`, which is that of `origin`.
    pub fn scan(&mut self, dir: &HostDir, origin: &Origin) {
        let (mut has_changed, mut contents) = (false, Vec::new());
        let stamp = dir.own_stamp();
        if !stamp.is_ok_and(|stamp| stamp.state == self.listed) {
            let (names, fault) = list(dir, MAX_NAMESPACES);
            self.listed = match (stamp, fault) {
                (Ok(stamp), None) => stamp.proof(),
                _ => Fingerprint::default(),
            };
            self.fault = fault;
            let count = self.namespaces.len();
            (self.namespaces).retain(|name, _| fault.is_some() || names.contains(name));
            has_changed = count != self.namespaces.len();
            for name in names.into_iter().filter(|it| **it != *DOCKER_NAMESPACE) {
                if self.namespaces.len() < MAX_NAMESPACES {
                    (self.namespaces.entry(name))
                        .or_insert_with_key(|name| Namespace::new(origin, name));
                }
            }
        }
        let mut room = MAX_BUNDLES;
        for (name, namespace) in &mut self.namespaces {
            has_changed |= namespace.scan(dir, name, room, &mut contents);
            room = room.saturating_sub(namespace.bundles.len());
        }
        if has_changed {
            self.version += 1;
            self.index();
        }
    }

    fn index(&mut self) {
        let mut by_id = HashMap::new();
        for (folder, bundle) in self.all() {
            // A bundle that joins a container's cgroup does not take that container's place.
            if ContainerId::parse(split(folder).1.as_bytes()).is_some() {
                by_id.insert(bundle.id, folder.clone());
            } else {
                by_id.entry(bundle.id).or_insert_with(|| folder.clone());
            }
        }
        self.by_id = by_id;
    }

    /// Each with its folder.
    pub fn all(&self) -> impl Iterator<Item = (&Arc<str>, &Bundle)> {
        let all = self.namespaces.values().flat_map(|it| &it.bundles);
        all.filter(|(_, bundle)| !bundle.is_dockers)
    }

    pub fn version(&self) -> Fingerprint {
        Fingerprint::of(self.version)
    }

    /// Why there may be bundles that are not known.
    pub fn fault(&self) -> Option<Fault> {
        (self.fault).or_else(|| self.namespaces.values().find_map(|it| it.fault))
    }

    /// As `NAMESPACE/NAME`.
    pub fn folder(&self, id: &ContainerId) -> Option<&Arc<str>> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, folder: &str) -> Option<(&mut Bundle, &Arc<Origin>)> {
        let namespace = self.namespaces.get_mut(split(folder).0)?;
        Some((namespace.bundles.get_mut(folder)?, &namespace.origin))
    }
}

impl Namespace {
    fn new(store: &Origin, name: &str) -> Self {
        let origin = Origin {
            dir: store.dir.join(name),
            ..store.clone()
        };
        Self {
            origin: Arc::new(origin),
            listed: Fingerprint::default(),
            fault: None,
            bundles: BTreeMap::new(),
            has_unread: false,
        }
    }

    /// Keeps at most `room` bundles. Returns whether any has come, gone or changed.
    fn scan(&mut self, dir: &HostDir, name: &str, room: usize, contents: &mut Vec<u8>) -> bool {
        let stamp = dir.stamp(format_args!("{name}"));
        let is_stale = !stamp.is_ok_and(|stamp| stamp.state == self.listed);
        let mut has_changed = false;
        if is_stale {
            let (names, fault) = match dir.child(name) {
                Ok(own) => list(&own, room),
                Err(Fault::Missing | Fault::Irregular) => (Vec::new(), None),
                Err(fault) => (Vec::new(), Some(fault)),
            };
            self.listed = match (stamp, fault) {
                (Ok(stamp), None) => stamp.proof(),
                _ => Fingerprint::default(),
            };
            self.fault = fault;
            // A listing that failed says nothing of what has gone.
            if fault.is_none_or(|fault| fault == Fault::TooLarge) {
                has_changed = self.replace_list(name, &names);
            }
        }
        // containerd makes the folder before it writes the file. And a name that is used again
        // shows only in a new file.
        if is_stale || self.has_unread {
            self.has_unread = false;
            for (folder, bundle) in &mut self.bundles {
                if is_stale || !bundle.is_read {
                    has_changed |= bundle.read(dir, folder, &self.origin, contents);
                    self.has_unread |= !bundle.is_read;
                }
            }
        }
        has_changed
    }

    fn replace_list(&mut self, namespace: &str, names: &[Box<str>]) -> bool {
        let (mut old, mut has_new) = (std::mem::take(&mut self.bundles), false);
        for name in names {
            let folder = format!("{namespace}/{name}");
            let (folder, bundle) = old.remove_entry(&*folder).unwrap_or_else(|| {
                has_new = true;
                let bundle = Bundle::new(own_id(&folder, &self.origin));
                (folder.into(), bundle)
            });
            self.bundles.insert(folder, bundle);
        }
        has_new || !old.is_empty()
    }
}

impl Bundle {
    fn new(id: ContainerId) -> Self {
        Self {
            id,
            whereabouts: Vec::new(),
            complaint: None,
            is_dockers: false,
            is_read: false,
            seen: Fingerprint::default(),
        }
    }

    /// Returns whether it has changed.
    fn read(&mut self, dir: &HostDir, folder: &str, origin: &Origin, text: &mut Vec<u8>) -> bool {
        let (name, file) = (split(folder).1, format_args!("{folder}/config.json"));
        let layout = match dir.read_if_changed(file, &mut self.seen, text) {
            // A malformed file stays so until it changes.
            Ok(false) if self.is_read => return false,
            Ok(false) => Err(Fault::Malformed),
            Ok(true) => serde_json::from_slice::<Layout>(text).map_err(Fault::from),
            Err(fault) => Err(fault),
        };
        let own = ContainerId::parse(name.as_bytes());
        let layout = match layout {
            Ok(layout) => layout,
            Err(fault) => {
                self.is_read = false;
                // A container that its cgroup's name gives away is reported as unnamed. And a file
                // that is being written is no cause for alarm.
                if own.is_none()
                    && self.complaint.is_none()
                    && !fault.is_transient()
                    && dir.stamp(file).is_ok_and(|stamp| stamp.is_settled)
                {
                    self.complaint = Some(unreadable(origin, name, fault).into());
                }
                return false;
            }
        };
        if !std::mem::replace(&mut self.is_read, true) {
            self.complaint = None;
        }
        let id = own.or_else(|| id_at_end(layout.cgroups_path()));
        self.is_dockers = id.is_some_and(|id| is_dockers(&layout, &id));
        self.id = id.unwrap_or_else(|| own_id(folder, origin));
        self.whereabouts = Whereabouts::of(name, layout.cgroups_path(), origin.user);
        true
    }
}

fn unreadable(origin: &Origin, name: &str, fault: Fault) -> String {
    let path = origin.root.join(&origin.dir).join(name).join("config.json");
    format!(
        "a containerd container has no name: cannot read {}: {fault}; it is tried again on every scrape",
        path.display()
    )
}

/// Splits a folder into its namespace and its name.
pub fn split(folder: &str) -> (&str, &str) {
    folder.split_once('/').unwrap_or(("", folder))
}

/// The first `most` names in the folder, and why those are not all.
fn list(dir: &HostDir, most: usize) -> (Vec<Box<str>>, Option<Fault>) {
    let (mut names, mut fault) = (Vec::new(), None);
    let listed = dir.for_each_name(|name| match str::from_utf8(name) {
        // containerd hides a bundle before it removes it.
        Ok(name) if name.starts_with('.') => {}
        Ok(name) if names.len() < most => names.push(name.into()),
        Ok(_) => fault = Some(Fault::TooLarge),
        // It allows only ASCII, so this is not its own.
        Err(_) => {}
    });
    (names, listed.err().or(fault))
}

/// The bundle's name if that has the usual form, and otherwise a hash of where it is.
fn own_id(folder: &str, origin: &Origin) -> ContainerId {
    ContainerId::parse(split(folder).1.as_bytes()).unwrap_or_else(|| {
        let path = origin.root.join(folder);
        ContainerId::from(Sha256::digest(path.as_os_str().as_bytes()).0)
    })
}

/// A cgroup that is named by an ID is looked for under that ID, whatever its bundle is called.
fn id_at_end(cgroups_path: &[u8]) -> Option<ContainerId> {
    ContainerId::parse(cgroups_path.last_chunk::<{ ContainerId::DIGITS }>()?)
}

/// Docker can be told to use any namespace, and under `userns-remap` it makes up one.
fn is_dockers(layout: &Layout, id: &ContainerId) -> bool {
    let ends_in = |text: &[u8], end: String| text.ends_with(end.as_bytes());
    ends_in(layout.cgroups_path(), format!("/docker/{id}"))
        || ends_in(layout.cgroups_path(), format!(":docker:{id}"))
        || (layout.mount_sources()).any(|it| ends_in(it, format!("/containers/{id}/hostname")))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;

    fn origin(state: &TempDir) -> Origin {
        Origin {
            runtime: "",
            root: state.path().into(),
            run: None,
            dir: "".into(),
            user: None,
        }
    }

    #[test]
    fn too_many_namespaces_are_a_fault_until_some_have_gone() {
        let (state, mut bundles) = (TempDir::new().unwrap(), Bundles::default());
        let folder = |index: usize| state.path().join(index.to_string());
        let mut scan = || {
            bundles.scan(&HostDir::open(state.path()).unwrap(), &origin(&state));
            (bundles.all().count(), bundles.fault())
        };
        (0..=MAX_NAMESPACES).for_each(|it| fs::create_dir_all(folder(it).join("a")).unwrap());
        assert_eq!(scan(), (MAX_NAMESPACES, Some(Fault::TooLarge)));
        (0..2).for_each(|it| fs::remove_dir_all(folder(it)).unwrap());
        assert_eq!(scan(), (MAX_NAMESPACES - 1, None));
    }

    #[test]
    fn a_namespace_keeps_no_more_bundles_than_there_is_room_for() {
        let state = TempDir::new().unwrap();
        for name in ["a", "b", "c", ".removed"] {
            fs::create_dir_all(state.path().join("shop").join(name)).unwrap();
        }
        let dir = HostDir::open(state.path()).unwrap();
        let mut namespace = Namespace::new(&origin(&state), "shop");
        for (room, fault) in [(2, Some(Fault::TooLarge)), (3, None)] {
            assert!(namespace.scan(&dir, "shop", room, &mut Vec::new()));
            assert_eq!((namespace.bundles.len(), namespace.fault), (room, fault));
        }
    }
}
