//! Says why no store has a container, and which mount or flag would mend that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::container::Container;
use super::finder::ProcessFinder;
use super::quest::Quest;
use super::stores::Stores;
use crate::host::files::{read_file, word_after};
use crate::host::{Account, Traces};
use crate::model::{Component, ContainerId};
use crate::runtimes::{Context, Root, Runtime, daemons};

pub struct Cause {
    pub id: ContainerId,
    pub runtime: &'static dyn Runtime,
    pub is_rootless: bool,
    /// Its store may be in sight, and the container only a moment ahead of its record.
    pub may_pass: bool,
    pub message: String,
    /// The root that its traces or the settings give, if that has no store in sight.
    pub unseen_root: Option<PathBuf>,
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
pub type UsualRoots = HashMap<(&'static str, Option<u32>), Option<Root>>;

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
        let may_have_root = |user| stores.may_have_root(runtime, user);
        let is_anothers =
            || self.is_only_an_id() && (may_have_root(None) || may_have_root(user) || is_absent());
        if traced.is_none() && self.container.found().is_none() && is_anothers() {
            return None;
        }
        let quest = Quest {
            runtime,
            account: self.account,
            context: self.context,
        };
        let traced = traced.map(|it| it.1).filter(|_| !self.traces.is_unsure);
        let usual = (usual_roots.entry((runtime.name(), user)))
            .or_insert_with(|| quest.roots().into_iter().next());
        let root = (traced.as_deref()).or(usual.as_ref().map(|it| &*it.path));
        let is_sure = traced.is_some() || usual.as_ref().is_some_and(|it| !it.is_guess);
        let unseen_root =
            root.filter(|it| is_sure && !quest.reach(it).is_empty() && !store_in(it, quest).1);
        // The cause of one that has a store is given only once that store is found to be outdated.
        let is_unseen =
            unseen_root.is_some() && (traced.is_some() || self.container.found().is_some());
        let lack = format!("{} containers have no names", runtime.name());
        Some(Cause {
            id,
            runtime,
            is_rootless: user.is_some(),
            may_pass: may_have_root(user) && !is_unseen,
            message: match user {
                Some(uid) => self.explain_for_user(quest, uid, root),
                None => explain(&lack, quest, root?, traced.is_some(), stores),
            },
            unseen_root: unseen_root.map(Path::to_owned),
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
                host.root_mount_option(quest.runtime.locator().part_to_mount(root))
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

/// Adds to `lack` its cause and cure, given the likeliest root of the system's instance.
pub fn explain(
    lack: &str,
    quest: Quest<'_>,
    root: &Path,
    is_traced: bool,
    stores: &Stores,
) -> String {
    let (runtime, context) = (quest.runtime, quest.context);
    let (name, locator, host) = (runtime.name(), runtime.locator(), &context.host);
    let (flag, chosen) = locator.flag(&context.options);
    let may_be_mistaken = chosen.is_some() && !is_traced && !stores.is_in_use(runtime, None);
    let configured = (may_be_mistaken.then(|| root_without_flag(quest, root))).flatten();
    let (root, is_sure) = (configured.as_deref()).map_or((root, is_traced), |it| (it, true));

    let mount = |root| host.root_mount_option(locator.part_to_mount(root));
    let (dir, is_there) = store_in(root, quest);
    let (dir, shown, mount_it) = (dir.display(), root.display(), mount(root));
    let elsewhere = format!(
        "if {name}'s root is some other /DIR, set {flag}=/DIR, and in a container add {}",
        mount(Path::new("/DIR"))
    );
    let is_mistaken = chosen.is_some_and(|chosen| chosen != root);
    let mistaken = format!("{lack}: {flag} is not their root; set {flag}={shown}");
    let absent = format!("{lack}: {dir} was not found; mount it with {mount_it}");
    let unaware = format!("some {lack}: {dir} has no metadata for them");
    match (is_sure, is_there) {
        (true, true) if is_mistaken => mistaken,
        (true, false) if is_mistaken => format!("{mistaken}, and add {mount_it}"),
        (true, false) => absent,
        (true, true) => {
            format!("{unaware}; mount the host's with {mount_it}, and set {flag}={shown}")
        }
        (false, false) => format!("{absent}; or {elsewhere}"),
        (false, true) if daemons::are_in_sight(context) => format!("{unaware}; {elsewhere}"),
        // They may be those of a runtime inside a container, which no flag would mend.
        (false, true) => format!(
            "{unaware}; their processes show whose they are, given {}; or {elsewhere}",
            host.mount_option("/proc")
        ),
    }
}

/// The root that the settings give, if it is likelier than the one that the flag has `chosen`.
fn root_without_flag(quest: Quest<'_>, chosen: &Path) -> Option<PathBuf> {
    let (context, locator) = (quest.context, quest.runtime.locator());
    let options = context.options.without_roots();
    let telemetry = context.telemetry.clone();
    let context = Context::new(&context.host, &options, context.needs, telemetry);
    let root = locator.roots(&context).into_iter().next()?;
    let is_moved = !root.is_guess && root.path != locator.usual_root();
    let is_there = |root| store_in(root, quest).1;
    let is_likelier = is_moved || is_there(&root.path) && !is_there(chosen);
    (is_likelier && root.path != chosen).then_some(root.path)
}

/// The directory of a root that has the containers' files, and whether it is there.
fn store_in(root: &Path, quest: Quest<'_>) -> (PathBuf, bool) {
    let (dirs, reached) = (quest.runtime.store_dirs(), quest.reach(root));
    let is_there = |dir: &&&str| (reached.iter()).any(|it| it.join(dir).symlink_metadata().is_ok());
    let found = dirs.iter().find(is_there);
    (root.join(found.unwrap_or(&dirs[0])), found.is_some())
}
