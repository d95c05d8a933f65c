//! Where the host's files are, seen from this process.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::account::Hazards;
use super::binds::Binds;
use super::census::Daemon;
use super::dir::{HostDir, Stamp};
use super::fault::Fault;
use super::files::read_file;
use super::procfs::Procfs;
use crate::model::Pid;

/// Where deployments mount the host: those made for cAdvisor, and those made for other agents.
const CONVENTIONAL_ROOTS: [&str; 4] = ["/rootfs", "/host/root", "/host", "/hostfs"];
/// One directory on the host, of which a container is often given only one name.
const RUN_DIRS: [&str; 2] = ["/run", "/var/run"];
/// As many as Linux follows in one path.
const MAX_SYMLINKS: usize = 40;
/// Stands for a path whose symlinks loop. Opening it, or anything below it, fails with an error.
const DEAD_END: &str = "/dev/null/symlink-loop";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Debug)]
pub struct Host {
    preferred: PathBuf,
    /// Tried second, so that single directories mounted at their own paths are found too.
    fallback: Option<PathBuf>,
    /// Shared by all clones, since finding them takes a search of `/proc`.
    pub daemons: Arc<Mutex<Option<Daemons>>>,
    pub(super) hazards: Arc<Mutex<Option<Arc<Hazards>>>>,
    has_foreign_procfs: Arc<OnceLock<bool>>,
}

/// The runtimes' daemons, as they were last found.
#[derive(Debug)]
pub struct Daemons {
    /// `None` if the host's processes are out of sight.
    pub running: Option<Vec<Daemon>>,
    /// What their PID files said then.
    pub expected: Vec<Pid>,
}

impl Host {
    pub fn new(rootfs: Option<&Path>) -> Self {
        let mounted = || {
            let mut roots = CONVENTIONAL_ROOTS.map(Path::new).into_iter();
            roots.find(|root| root.join("proc/1").exists())
        };
        let (preferred, fallback) = match rootfs {
            Some(rootfs) => (rootfs, None),
            None => mounted().map_or((Path::new("/"), None), |it| (it, Some("/".into()))),
        };
        Self {
            preferred: preferred.into(),
            fallback,
            daemons: Arc::default(),
            hazards: Arc::default(),
            has_foreign_procfs: Arc::default(),
        }
    }

    /// Whether the procfs in reach is a container's own, while the cgroups are the host's. The answer
    /// is kept, since it takes the mount table, which has several lines for each container.
    pub fn has_foreign_procfs(&self) -> bool {
        let kept = &self.has_foreign_procfs;
        let find = || Procfs::of_host(self).belongs_to_a_container();
        (kept.get().copied().or_else(find)).is_some_and(|answer| *kept.get_or_init(|| answer))
    }

    /// The directories that stand for the host's `/`, best first.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.preferred.as_path()).chain(self.fallback.as_deref())
    }

    /// Each root, with each name that a path of the host may have below it.
    pub(super) fn places(&self, on_host: &Path) -> impl Iterator<Item = (&Path, PathBuf)> {
        let [run, var_run] = RUN_DIRS;
        let renamed = move |from, to| Some(Path::new(to).join(on_host.strip_prefix(from).ok()?));
        self.roots().flat_map(move |root| {
            let alias = std::iter::once_with(move || {
                let alias = renamed(run, var_run).or_else(|| renamed(var_run, run))?;
                // A symlink leads to the same place, and a name that is not there to none.
                let kind = root.join(&var_run[1..]).symlink_metadata();
                let is_apart = kind.map_or(alias.starts_with(run), |it| it.is_dir());
                is_apart.then_some(alias)
            });
            let names = [on_host.to_owned()].into_iter().chain(alias.flatten());
            names.map(move |name| (root, name))
        })
    }

    /// Where a path of the host would be below each of the roots.
    pub fn candidates(&self, on_host: &Path) -> impl Iterator<Item = PathBuf> {
        (self.places(on_host)).map(|(root, name)| resolve(root, &name))
    }

    /// Translates a path of the host, whether or not it exists.
    pub fn path(&self, on_host: impl AsRef<Path>) -> PathBuf {
        let mut candidates = self.candidates(on_host.as_ref()).peekable();
        let preferred = candidates.next().unwrap_or_default();
        match candidates.peek().is_none() || preferred.exists() {
            true => preferred,
            false => candidates.find(|it| it.exists()).unwrap_or(preferred),
        }
    }

    /// A directory in the mount namespace of a process, unless a symlink could lead out of that.
    pub fn as_seen_by(&self, pid: Pid, path: &Path) -> Option<PathBuf> {
        let root = self.path("/proc").join(format!("{pid}/root"));
        let below = path.strip_prefix("/").ok()?;
        let dir =
            HostDir::open(&root).and_then(|it| it.child(below.as_os_str().as_encoded_bytes()));
        matches!(dir, Ok(_) | Err(Fault::Denied)).then(|| root.join(below))
    }

    /// The option that would put a path of the host where it is looked for.
    pub fn mount_option(&self, on_host: impl AsRef<Path>) -> String {
        self.volume(on_host.as_ref(), "ro")
    }

    /// The same for a runtime's root, in which containers' filesystems are mounted. Without
    /// `rslave`, those would stay mounted for us after their containers have stopped.
    pub fn root_mount_option(&self, on_host: impl AsRef<Path>) -> String {
        self.volume(on_host.as_ref(), "ro,rslave")
    }

    fn volume(&self, on_host: &Path, mode: &str) -> String {
        let source: PathBuf = Path::new("/").join(on_host).components().collect();
        let names = self
            .preferred
            .components()
            .chain(source.components().skip(1));
        let target: PathBuf = names.collect();
        let mount = format!("{}:{}:{mode}", source.display(), target.display());
        format!("-v {}", quoted(mount))
    }

    /// What the host calls a path that this process can open.
    pub fn name_of(&self, path: &Path) -> PathBuf {
        let below = self.roots().find_map(|root| path.strip_prefix(root).ok());
        Path::new("/").join(below.unwrap_or(path))
    }

    /// The mounts of this process.
    pub(super) fn own_mounts(&self) -> Result<Binds, Fault> {
        let table = self.path("/proc").join("self/mountinfo");
        let Ok(file) = table.metadata() else {
            return Binds::read(Path::new("/proc/self/mountinfo"));
        };
        let mut binds = Binds::read(&table)?;
        // Files of procfs have no size. A copy's paths are those of the host it was taken from.
        for bind in binds.0.iter_mut().filter(|_| file.len() > 0) {
            let below = bind.point.components().skip(1);
            bind.point = self.preferred.components().chain(below).collect();
        }
        Ok(binds)
    }

    /// For a file that is read seldom, and that a person may have edited.
    pub fn read(&self, on_host: &str) -> Result<Vec<u8>, Fault> {
        let text = read_file(&self.path(on_host))?;
        Ok(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).into())
    }

    /// The state of the file that [`Self::read`] would read.
    pub fn stamp(&self, on_host: &str) -> Option<Stamp> {
        let mut path = self.path(on_host);
        // Below our own root, symlinks have been left to the kernel.
        if path.is_symlink() {
            path = path.canonicalize().ok()?;
        }
        let (dir, name) = (
            HostDir::open(path.parent()?).ok()?,
            path.file_name()?.to_str()?,
        );
        dir.stamp(format_args!("{name}")).ok()
    }
}

/// Follows symlinks as the host would: an absolute one starts again at `root`, and none leaves it.
fn resolve(root: &Path, on_host: &Path) -> PathBuf {
    // The kernel does the same for our own root, without a system call for each name.
    if root == Path::new("/") {
        return root.join(on_host);
    }
    resolve_with(root, on_host, &|_| true).unwrap_or(DEAD_END.into())
}

/// `None` if the symlinks loop, or if the way leads to a path that `may_enter` refuses. That path
/// is not touched.
pub(super) fn resolve_with(
    root: &Path,
    on_host: &Path,
    may_enter: &dyn Fn(&Path) -> bool,
) -> Option<PathBuf> {
    let (mut reached, mut symlinks) = (root.to_owned(), MAX_SYMLINKS);
    let mut ahead = on_host.to_owned();
    // Below a name that is not there, no other is.
    let mut missing: Option<PathBuf> = None;
    'path: loop {
        let mut components = ahead.components();
        while let Some(component) = components.next() {
            match component {
                Component::RootDir => reached = root.into(),
                Component::ParentDir if reached != root => drop(reached.pop()),
                Component::Normal(name) => {
                    reached.push(name);
                    may_enter(&reached).then_some(())?;
                    if missing.as_ref().is_some_and(|it| reached.starts_with(it)) {
                        continue;
                    }
                    match reached.read_link() {
                        Ok(target) => {
                            symlinks = symlinks.checked_sub(1)?;
                            reached.pop();
                            ahead = target.join(components.as_path());
                            continue 'path;
                        }
                        Err(error) if error.kind() == ErrorKind::NotFound => {
                            missing = Some(reached.clone());
                        }
                        Err(_) => {}
                    }
                }
                _ => {}
            }
        }
        return Some(reached);
    }
}

/// Quotes a word for a shell, unless it needs none.
fn quoted(word: String) -> String {
    match word
        .chars()
        .all(|it| it.is_alphanumeric() || "/:._-@+,".contains(it))
    {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
