//! Finds the runtimes' folders on the host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::{Runtime, Store};
use crate::host::Host;
use crate::host::files::{lines, number, read_file};
use crate::host::{Fault, Fingerprint, HostDir};
use crate::identity::Options;

const DOCKER_ROOTS: [&str; 2] = ["/var/lib/docker", "/var/snap/docker/common/var-lib-docker"];
const CONTAINERD_STATES: [&str; 4] = [
    "/run/containerd",
    "/run/k3s/containerd",
    "/run/k0s/containerd",
    "/var/snap/microk8s/common/run/containerd",
];
const GRAPH_ROOT: &str = "/var/lib/containers/storage";
const RUN_ROOT: &str = "/run/containers/storage";
/// One for each storage driver.
const STORAGE_FOLDERS: [&str; 4] = [
    "overlay-containers",
    "btrfs-containers",
    "zfs-containers",
    "vfs-containers",
];
const MAX_SYMLINKS: usize = 16;
const MAX_STORES: usize = u16::MAX as usize;

/// The stores found so far. None is ever removed, so an index stays valid.
pub struct Stores {
    pub known: Vec<Store>,
    host: Host,
    options: Options,
}

impl Stores {
    pub fn new(host: &Host, options: &Options) -> Self {
        Self {
            known: Vec::new(),
            host: host.clone(),
            options: options.clone(),
        }
    }

    /// Where on the host a runtime's files are expected first.
    pub fn usual_path(&self, runtime: Runtime) -> PathBuf {
        let (root, _) = self.system_roots(runtime).swap_remove(0);
        root.join(folders(runtime)[0])
    }

    /// Adds the runtime's stores that exist now: the system's, or else those of a rootless `user`.
    pub fn discover(&mut self, runtime: Runtime, user: Option<u32>) {
        let roots = match user {
            None => self.system_roots(runtime),
            Some(uid) => self.rootless_roots(runtime, uid).into_iter().collect(),
        };
        let host = self.host.clone();
        for (root, run_root) in roots {
            for root in host.roots().map(|rootfs| locate(rootfs, &root)) {
                let run_root = run_root
                    .as_deref()
                    .map(|run_root| self.locate_existing(run_root));
                if runtime == Runtime::Docker {
                    for remapped in remapped_roots(&root) {
                        self.add(runtime, user, &remapped, &remapped);
                    }
                }
                self.add(runtime, user, &root, run_root.as_ref().unwrap_or(&root));
            }
        }
    }

    fn add(&mut self, runtime: Runtime, user: Option<u32>, root: &Path, run_root: &Path) {
        for &folder in folders(runtime) {
            let is_known = self.known.iter().any(|store| {
                (store.runtime, store.folder, &*store.root) == (runtime, folder, root)
            });
            let is_there = match root.join(folder).symlink_metadata().map_err(Fault::from) {
                Ok(_) => true,
                // A root that is closed to us is kept under its usual folder, to be reported.
                Err(fault) => fault == Fault::Denied && folder == folders(runtime)[0],
            };
            if is_there && !is_known && self.known.len() < MAX_STORES {
                self.known.push(Store {
                    runtime,
                    user,
                    root: root.into(),
                    folder,
                    run_root: run_root.into(),
                    searched: Fingerprint::default(),
                    podman: Default::default(),
                });
            }
        }
    }

    /// Each root, with its run root if that is elsewhere.
    fn system_roots(&self, runtime: Runtime) -> Vec<(PathBuf, Option<PathBuf>)> {
        let options = &self.options;
        let graph_root = options
            .containers_storage
            .clone()
            .unwrap_or(GRAPH_ROOT.into());
        let run_root = options
            .containers_runroot
            .clone()
            .unwrap_or(RUN_ROOT.into());
        let roots = match (runtime, &options.docker_root, &options.containerd_state) {
            (Runtime::Docker, Some(root), _) | (Runtime::Containerd, _, Some(root)) => {
                vec![root.clone()]
            }
            (Runtime::Docker, None, _) => self
                .docker_data_root()
                .into_iter()
                .chain(DOCKER_ROOTS.map(PathBuf::from))
                .chain(options.docker_fallback_root.clone())
                .collect(),
            (Runtime::Containerd, _, None) => CONTAINERD_STATES.map(PathBuf::from).into(),
            (Runtime::Crio, ..) => {
                return vec![(graph_root, Some(run_root.clone())), (run_root, None)];
            }
            (Runtime::Podman, ..) => return vec![(graph_root, Some(run_root))],
        };
        roots.into_iter().map(|root| (root, None)).collect()
    }

    fn rootless_roots(&self, runtime: Runtime, uid: u32) -> Option<(PathBuf, Option<PathBuf>)> {
        let passwd = read_file(&self.host.path("/etc/passwd")).ok()?;
        let home = lines(&passwd).find_map(|line| {
            let mut fields = line.split(|&byte| byte == b':');
            (number(fields.nth(2)?) == Some(uid)).then(|| fields.nth(2))?
        })?;
        let share = Path::new(OsStr::from_bytes(home)).join(".local/share");
        match runtime {
            Runtime::Docker => Some((share.join("docker"), None)),
            Runtime::Podman => Some((
                share.join("containers/storage"),
                Some(format!("/run/user/{uid}/containers").into()),
            )),
            Runtime::Containerd | Runtime::Crio => None,
        }
    }

    fn docker_data_root(&self) -> Option<PathBuf> {
        #[derive(Deserialize)]
        struct Daemon {
            #[serde(rename = "data-root")]
            data_root: PathBuf,
        }
        let settings = read_file(&self.host.path("/etc/docker/daemon.json")).ok()?;
        Some(serde_json::from_slice::<Daemon>(&settings).ok()?.data_root)
    }

    fn locate_existing(&self, on_host: &Path) -> PathBuf {
        let mut places = self.host.roots().map(|rootfs| locate(rootfs, on_host));
        places
            .find(|path| path.exists())
            .unwrap_or_else(|| self.host.path(on_host))
    }
}

fn folders(runtime: Runtime) -> &'static [&'static str] {
    match runtime {
        Runtime::Docker => &["containers"],
        Runtime::Containerd => &["io.containerd.runtime.v2.task/k8s.io"],
        Runtime::Crio | Runtime::Podman => &STORAGE_FOLDERS,
    }
}

/// With `userns-remap`, Docker's root is a folder named `UID.GID` in the usual one.
fn remapped_roots(root: &Path) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    let collect = |name: &[u8]| {
        let path = root.join(OsStr::from_bytes(name));
        let is_numbers = name
            .split(|&byte| byte == b'.')
            .map(|part| number::<u32>(part).is_some())
            .eq([true, true]);
        if is_numbers && !path.is_symlink() {
            roots.push(path);
        }
    };
    // If the root cannot be listed, its own store reports why.
    let _ = HostDir::open(root).and_then(|folder| folder.for_each_name(collect));
    roots
}

/// Follows symlinks as the host would: an absolute one starts again at `rootfs`.
fn locate(rootfs: &Path, on_host: &Path) -> PathBuf {
    fn walk(rootfs: &Path, reached: &mut PathBuf, path: &Path, symlinks: &mut usize) {
        for component in path.components() {
            match component {
                Component::RootDir => *reached = rootfs.into(),
                Component::ParentDir if reached != rootfs => drop(reached.pop()),
                Component::Normal(name) => match reached.join(name).read_link() {
                    Ok(target) if *symlinks < MAX_SYMLINKS => {
                        *symlinks += 1;
                        walk(rootfs, reached, &target, symlinks);
                    }
                    _ => reached.push(name),
                },
                _ => {}
            }
        }
    }
    let mut reached = rootfs.into();
    walk(rootfs, &mut reached, on_host, &mut 0);
    reached
}
