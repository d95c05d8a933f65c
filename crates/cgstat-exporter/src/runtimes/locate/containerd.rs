//! containerd's state directories and roots.

use std::path::{Path, PathBuf};

use super::daemons::{self, CONTAINERD};
use super::docker::DataRoot;
use super::dockerd::Dockerd;
use super::locator::{Locator, Root, above};
use super::settings::{Settings, text_at};
use crate::host::{Account, Arguments, Daemon, MountViews, Traces};
use crate::model::ContainerId;
use crate::runtimes::context::{Context, Options};

const CONFIG: &str = "/etc/containerd/config.toml";
const BUNDLES: &str = "io.containerd.runtime.v2.task";
const MAX_IMPORTS: usize = 32;
/// Where Docker's own containerd is, below each of Docker's two roots.
const IN_DOCKER: &str = "containerd/daemon";
/// The default comes first. The others serve where the host's processes are out of sight.
const STATE_DIRS: [&str; 5] = [
    "/run/containerd",
    "/run/k3s/containerd",
    "/run/k0s/containerd",
    "/var/snap/microk8s/common/run/containerd",
    "/run/docker/containerd/daemon",
];
const DATA_ROOTS: [&str; 5] = [
    "/var/lib/containerd",
    "/var/lib/rancher/k3s/agent/containerd",
    "/var/lib/rancher/rke2/agent/containerd",
    "/var/lib/k0s/containerd",
    "/var/snap/microk8s/common/var/lib/containerd",
];

pub struct StateDir;

impl Locator for StateDir {
    fn flag<'a>(&self, options: &'a Options) -> (&'static str, Option<&'a Path>) {
        ("--path.containerd", options.containerd_state.as_deref())
    }

    fn daemon(&self) -> Option<&'static str> {
        Some(CONTAINERD)
    }

    fn usual_root(&self) -> &'static Path {
        Path::new(STATE_DIRS[0])
    }

    /// A state directory does not outlive a boot, so none is taken for abandoned.
    fn roots(&self, context: &Context) -> Vec<Root> {
        if let Some(chosen) = &context.options.containerd_state {
            return vec![Root::at(chosen)];
        }
        let of_docker = Dockerd::of_system(context).into_iter();
        (configured(context, "--state", STATE_DIRS[0]).into_iter())
            .chain(STATE_DIRS.map(PathBuf::from))
            .chain(of_docker.filter_map(|it| Some(it.exec_root()?.join(IN_DOCKER))))
            .map(Root::at)
            .collect()
    }

    fn rootless_roots(&self, account: &Account<'_>, context: &Context) -> Vec<Root> {
        let author = Some(account);
        let running = daemons::running(CONTAINERD, account.uid, context);
        let root = |daemon: &Daemon| {
            let state = setting(Settings { context, author }, &daemon.arguments, "--state");
            // RootlessKit gives the daemon a `/run` of its own.
            state.map(Root::at).unwrap_or(Root {
                seen_by: Some(daemon.pid),
                ..Root::at(STATE_DIRS[0])
            })
        };
        running.iter().map(root).collect()
    }

    fn traced_roots(&self, id: &ContainerId, traces: &Traces) -> Vec<Root> {
        let bundle = format!("{BUNDLES}/*/ID");
        let mounted = traces.paths.iter().filter_map(|it| above(it, &bundle, id));
        // A shim is told the daemon's socket, which is in the state directory or named like it.
        let socket = traces.monitor.path(&["-address"]);
        let by_socket =
            (socket.iter()).flat_map(|it| [it.with_file_name(""), it.with_extension("")]);
        (mounted.map(Root::at).chain(by_socket.map(Root::guess))).collect()
    }

    /// A container's filesystem is mounted in its bundle. Docker's namespaces are `moby`,
    /// `moby-UID.GID` and `plugins.moby`.
    fn root_in_use(&self, context: &Context) -> Option<PathBuf> {
        MountViews::read(&context.host)
            .hosts_points()
            .find_map(|point| {
                let namespace = point.parent()?.parent()?;
                let bundles = namespace.parent().filter(|it| it.ends_with(BUNDLES))?;
                let is_dockers = namespace.file_name()?.to_str()?.contains("moby");
                bundles.parent().filter(|_| !is_dockers).map(Path::to_owned)
            })
    }

    /// The state directory also has the daemon's socket, which would give control of the host.
    fn part_to_mount(&self, root: &Path) -> PathBuf {
        root.join(BUNDLES)
    }
}

/// Where containerd may keep its databases and snapshots, as the host names it, likeliest first.
pub fn data_roots(context: &Context) -> Vec<PathBuf> {
    let of_docker = DataRoot.roots(context).into_iter();
    let all = (configured(context, "--root", DATA_ROOTS[0]).into_iter())
        .chain(DATA_ROOTS.map(PathBuf::from))
        .chain(of_docker.map(|root| root.path.join(IN_DOCKER)));
    let mut roots = Vec::new();
    for root in all {
        if !roots.contains(&root) {
            roots.push(root);
        }
    }
    roots
}

/// A directory of each of the system's daemons, or of the one that would be started.
fn configured(context: &Context, flag: &str, default: &str) -> Vec<PathBuf> {
    let running = daemons::running(CONTAINERD, 0, context);
    let mut all: Vec<_> = running.into_iter().map(|it| it.arguments).collect();
    if all.is_empty() {
        all.push(Arguments::default());
    }
    let of = |it| setting(Settings::of_system(context), it, flag).unwrap_or(default.into());
    all.iter().map(of).collect()
}

/// The value of a flag, or else that of the key of the same name, which an import overrides.
fn setting(settings: Settings<'_>, arguments: &Arguments, flag: &str) -> Option<PathBuf> {
    // Go's flags take one dash as well as two.
    arguments.path(&[flag, &flag[1..]]).or_else(|| {
        let path = (arguments.path(&["--config", "-config", "-c"])).or_else(|| {
            let of_user = |account: &Account<'_>| account.in_home(".config/containerd/config.toml");
            settings.author.map_or(Some(CONFIG.into()), of_user)
        })?;
        let main = settings.toml(&path)?;
        let patterns = main.get("imports").and_then(|it| it.as_array()).into_iter();
        let imports = (patterns.flatten().filter_map(|it| it.as_str()))
            .take(MAX_IMPORTS)
            .flat_map(|pattern| matching(settings, &path.with_file_name("").join(pattern)));
        let imported = imports
            .take(MAX_IMPORTS)
            .filter_map(|it| settings.toml(&it));
        let value = |file: &toml::Table| text_at(file, &[&flag[2..]]).map(PathBuf::from);
        (imported.filter_map(|file| value(&file)).last()).or_else(|| value(&main))
    })
}

/// The files of a pattern that may have a `*` in its last name.
fn matching(settings: Settings<'_>, pattern: &Path) -> Vec<PathBuf> {
    let name = pattern.file_name().and_then(|name| name.to_str());
    let Some((prefix, suffix)) = name.and_then(|name| name.split_once('*')) else {
        return vec![pattern.into()];
    };
    let files = settings.drop_ins(&pattern.with_file_name(""), suffix);
    (files.into_iter())
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
        .map(|(_, path)| path)
        .collect()
}
