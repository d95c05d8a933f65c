//! Says why no store has a container, and which mount or flag would mend that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::container::Container;
use super::finder::ProcessFinder;
use super::stores::{Quest, Stores};
use crate::host::files::{read_file, word_after};
use crate::host::{Account, Traces};
use crate::model::{Component, ContainerId};
use crate::runtimes::{Context, Runtime, daemons};

pub struct Cause {
    pub id: ContainerId,
    pub runtime: &'static dyn Runtime,
    pub is_rootless: bool,
    /// Its store may be in sight, and the container only a moment ahead of its record.
    pub may_pass: bool,
    pub message: String,
    /// The container itself has shown where its root is.
    is_traced: bool,
}

/// Keeps `limit` of them, with the best founded first and some of each kind.
pub fn thin_out(causes: &mut Vec<Cause>, limit: usize) {
    causes.sort_by_key(|cause| !cause.is_traced);
    let mut counts = HashMap::new();
    causes.retain(|cause| {
        let count: &mut usize =
            (counts.entry((cause.runtime.name(), cause.is_rootless))).or_default();
        *count += 1;
        *count <= limit
    });
    causes.shrink_to_fit();
}

/// Whether the cgroup is known to have no process, in any PID namespace.
pub fn is_empty(container: &Container, finder: &mut ProcessFinder) -> bool {
    let hex = container.id.hex();
    let [id, suffix] = container.ending.of(&hex);
    let dir = finder.dir_of(&[&container.place.stem, id, suffix]);
    let is_zero = |file, key| {
        read_file(&dir.join(file)).is_ok_and(|text| word_after(&text, key) == Some(b"0"))
    };
    is_zero("cgroup.events", "populated ") || is_zero("pids.current", "")
}

/// The likeliest root of each runtime and user, once it has been asked for.
pub type UsualRoots = HashMap<(&'static str, Option<u32>), Option<PathBuf>>;

pub struct Subject<'a> {
    pub container: &'a Container,
    pub traces: &'a Traces,
    /// Its owner, if it is rootless.
    pub account: Option<&'a Account<'a>>,
    pub context: &'a Context,
}

impl Subject<'_> {
    /// `None` if nothing shows that it is a container of a runtime that we can read.
    pub fn cause(&self, stores: &Stores, usual_roots: &mut UsualRoots) -> Option<Cause> {
        let (place, id) = (&self.container.place, self.container.id);
        let user = self.account.map(|account| account.uid);
        let runtimes = place.runtimes();
        let traced = runtimes
            .filter(|_| self.traces.are_of(user))
            .find_map(|runtime| {
                let mut roots = runtime.locator().traced_roots(&id, self.traces).into_iter();
                Some((runtime, roots.find(|root| !root.is_guess)?.path))
            });
        let runtime = traced.as_ref().map_or(place.likely_runtime(), |it| it.0);
        let is_absent =
            || (runtime.locator().daemon()).is_some_and(|it| daemons::is_absent(it, self.context));
        if traced.is_none() && self.is_only_an_id() && (stores.has(runtime) || is_absent()) {
            return None;
        }
        let quest = Quest {
            runtime,
            account: self.account,
            context: self.context,
        };
        let traced = traced.map(|it| it.1).filter(|_| !self.traces.is_unsure);
        let usual = (usual_roots.entry((runtime.name(), user)))
            .or_insert_with(|| Some(quest.roots().into_iter().next()?.path));
        let has_store =
            (stores.known.iter()).any(|it| it.runtime.name() == runtime.name() && it.user == user);
        let root = traced.as_deref().or(usual.as_deref());
        Some(Cause {
            id,
            runtime,
            is_rootless: user.is_some(),
            may_pass: has_store && (traced.as_deref()).is_none_or(|it| store_in(it, quest).1),
            message: match user {
                Some(uid) => self.explain_for_user(quest, uid, root),
                None => self.explain(quest, root?, traced.is_some()),
            },
            is_traced: traced.is_some(),
        })
    }

    /// Many programs name a cgroup after an ID, and only its parent can tell whose it is.
    fn is_only_an_id(&self) -> bool {
        let place = &self.container.place;
        let parent = place.stem.strip_suffix(b"/");
        let is_runtimes = |it: Component<'_>| it.name == place.likely_runtime().name().as_bytes();
        place.pod.is_none()
            && parent.is_some_and(|it| !Component::last_of(it).is_some_and(is_runtimes))
    }

    fn explain(&self, quest: Quest<'_>, root: &Path, is_traced: bool) -> String {
        let (name, locator, host) = (
            quest.runtime.name(),
            quest.runtime.locator(),
            &self.context.host,
        );
        let (flag, chosen) = locator.flag(&self.context.options);
        let mount = |root| host.mount_option(locator.part_to_mount(root));
        let (dir, is_there) = store_in(root, quest);
        let (dir, shown) = (dir.display(), root.display());
        let elsewhere = format!(
            "if {name}'s root is some other /DIR, set {flag}=/DIR, and in a container add {}",
            mount(Path::new("/DIR"))
        );
        match (is_traced, is_there) {
            (true, _) if chosen.is_some_and(|chosen| chosen != root) => format!(
                "{name} containers have no names: {flag} is not their root; set {flag}={shown}{}",
                if is_there {
                    String::new()
                } else {
                    format!(", and add {}", mount(root))
                }
            ),
            (true, false) => format!(
                "{name} containers have no names: {dir} was not found; mount it with {}",
                mount(root)
            ),
            (true, true) => format!(
                "some {name} containers have no names: {dir} has no metadata for them; mount the host's with {}, and set {flag}={shown}",
                mount(root)
            ),
            (false, false) => format!(
                "{name} containers have no names: {dir} was not found; mount it with {}; or {elsewhere}",
                mount(root)
            ),
            (false, true) => format!(
                "some {name} containers have no names: {dir} has no metadata for them; {elsewhere}"
            ),
        }
    }

    fn explain_for_user(&self, quest: Quest<'_>, uid: u32, root: Option<&Path>) -> String {
        let (name, host) = (quest.runtime.name(), &self.context.host);
        let trace = format!(
            "their processes show where it is, given {}",
            host.mount_option("/proc")
        );
        let cause = match root.map(|root| (root, store_in(root, quest))) {
            None => format!("their store is unknown, since /etc/passwd gives no home; {trace}"),
            Some((root, (dir, false))) => format!(
                "{} was not found; mount it with {}",
                dir.display(),
                host.mount_option(quest.runtime.locator().part_to_mount(root))
            ),
            Some((root, _)) if !quest.reach(root).iter().any(|it| quest.may_have(root, it)) => {
                // The user chose this path, so the administrator is not asked to give it to them.
                let root = root.display();
                format!(
                    "{root} is not read, since it is not theirs; they need a root that they own"
                )
            }
            Some((_, (dir, true))) => format!(
                "{} has no metadata for them; if they have another store, {trace}",
                dir.display()
            ),
        };
        format!("rootless {name} containers of user {uid} have no names: {cause}")
    }
}

/// The directory of a root that has the containers' files, and whether it is there.
fn store_in(root: &Path, quest: Quest<'_>) -> (PathBuf, bool) {
    let (dirs, reached) = (quest.runtime.store_dirs(), quest.reach(root));
    let is_there = |dir: &&&str| (reached.iter()).any(|it| it.join(dir).symlink_metadata().is_ok());
    let found = dirs.iter().find(is_there);
    (root.join(found.unwrap_or(&dirs[0])), found.is_some())
}
