//! The roots of the storage library, which Podman and CRI-O share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::daemons::{self, CRIO};
use super::locator::{Locator, Root, above};
use super::settings::{Settings, text_at};
use crate::host::{Account, Arguments, Traces, owner_of};
use crate::model::ContainerId;
use crate::runtimes::context::{Context, Options};

const GRAPH_ROOT: &str = "/var/lib/containers/storage";
const RUN_ROOT: &str = "/run/containers/storage";
/// The later overrides the earlier.
const CONFIG_DIRS: [&str; 2] = ["/usr/share/containers", "/etc/containers"];
const FLAG: &str = "--path.containers-storage";

pub struct GraphRoot;

impl Locator for GraphRoot {
    fn flag<'a>(&self, options: &'a Options) -> (&'static str, Option<&'a Path>) {
        (FLAG, options.containers_storage.as_deref())
    }

    fn daemon(&self) -> Option<&'static str> {
        None
    }

    fn usual_root(&self) -> &'static Path {
        Path::new(GRAPH_ROOT)
    }

    fn roots(&self, context: &Context) -> Vec<Root> {
        system_roots(&system_layers(context), &context.options)
    }

    fn rootless_roots(&self, account: &Account<'_>, context: &Context) -> Vec<Root> {
        let expand = |path: &Option<String>| expand(path.as_ref()?, Some(account));
        let layers = users_layers(account, context);
        let run = layers.iter().rev().find_map(|layer| expand(&layer.run));
        let run = Some(run.unwrap_or_else(|| users_run_root(account, context)));
        let configured = layers.iter().rev().filter_map(|layer| expand(&layer.graph));
        let mut roots: Vec<_> = configured.map(Root::guess).collect();
        roots.extend((account.in_home(".local/share/containers/storage")).map(Root::guess));
        roots.iter_mut().take(1).for_each(|it| it.is_guess = false);
        roots.iter_mut().for_each(|it| it.run = run.clone());
        roots
    }

    fn traced_roots(&self, id: &ContainerId, traces: &Traces) -> Vec<Root> {
        // conmon holds the command that Podman cleans up with, each word after this flag.
        let words = traces.monitor.values(&["--exit-command-arg"]);
        let cleanup = Arguments(words.flat_map(|word| [&[0], word].concat()).collect());
        let root_of = |path: &Path| above(path, "*-containers/ID", id).map(Path::to_owned);
        let argument = |flags: &[&str]| root_of(&traces.monitor.path(flags)?);
        let run = (cleanup.path(&["--runroot"]))
            .or_else(|| argument(&["-p", "--container-pidfile"]))
            .or_else(|| traces.paths.iter().find_map(|path| root_of(path)));
        let of_layer = || above(traces.upper.as_ref()?, "overlay/*/diff", id).map(Path::to_owned);
        let graph = (cleanup.path(&["--root"]))
            .or_else(|| argument(&["--persist-dir"]))
            .or_else(|| argument(&["-b", "--bundle"]))
            .or_else(of_layer);
        Vec::from_iter(graph.map(|path| Root {
            run,
            ..Root::at(path)
        }))
    }
}

/// The bundles are in the run root too, so mounting that alone is enough.
pub struct EitherRoot;

impl Locator for EitherRoot {
    fn flag<'a>(&self, options: &'a Options) -> (&'static str, Option<&'a Path>) {
        GraphRoot.flag(options)
    }

    fn daemon(&self) -> Option<&'static str> {
        Some(CRIO)
    }

    fn usual_root(&self) -> &'static Path {
        Path::new(GRAPH_ROOT)
    }

    fn roots(&self, context: &Context) -> Vec<Root> {
        let mut layers = system_layers(context);
        layers.extend(crio_layers(context));
        with_run_roots(system_roots(&layers, &context.options))
    }

    fn traced_roots(&self, id: &ContainerId, traces: &Traces) -> Vec<Root> {
        with_run_roots(GraphRoot.traced_roots(id, traces))
    }
}

fn with_run_roots(mut roots: Vec<Root>) -> Vec<Root> {
    let run_roots: Vec<_> = roots.iter().filter_map(|it| it.run.clone()).collect();
    roots.extend(run_roots.into_iter().map(Root::guess));
    roots
}

/// What one file or command line says. Of several, the later overrides the earlier.
#[derive(Default)]
struct Layer {
    graph: Option<String>,
    run: Option<String>,
}

impl Layer {
    fn new(file: &toml::Table, section: &str, [graph, run]: [&str; 2]) -> Self {
        let value = |key| text_at(file, &[section, key]).map(String::from);
        Self {
            graph: value(graph),
            run: value(run),
        }
    }

    fn of_storage(file: &toml::Table) -> Self {
        Self::new(file, "storage", ["graphroot", "runroot"])
    }

    /// The system's own roots are not the users'.
    fn for_users(file: &toml::Table) -> Self {
        let graph = text_at(file, &["storage", "rootless_storage_path"]).map(String::from);
        Self { graph, run: None }
    }

    fn of_user(file: &toml::Table) -> Self {
        let mut layer = Self::of_storage(file);
        layer.graph = layer.graph.or(Self::for_users(file).graph);
        layer
    }
}

/// What the last layer says, and as guesses what those below it do: a runtime may have been started
/// before a file was changed, and older versions read no drop-ins.
fn system_roots(layers: &[Layer], options: &Options) -> Vec<Root> {
    let last = |layers: &[Layer], value: fn(&Layer) -> &Option<String>| {
        (layers.iter().rev()).find_map(|layer| expand(value(layer).as_ref()?, None))
    };
    let mut roots: Vec<Root> = Vec::new();
    for count in (0..=layers.len()).rev() {
        let (layers, chosen_run) = (&layers[..count], options.containers_runroot.clone());
        let path = (options.containers_storage.clone()).or_else(|| last(layers, |it| &it.graph));
        let run = chosen_run.or_else(|| last(layers, |it| &it.run));
        let root = Root {
            run: run.or(Some(RUN_ROOT.into())),
            is_guess: !roots.is_empty(),
            ..Root::at(path.unwrap_or(GRAPH_ROOT.into()))
        };
        if (roots.iter()).all(|it| (&it.path, &it.run) != (&root.path, &root.run)) {
            roots.push(root);
        }
    }
    roots
}

/// Only one of the main files is read.
fn main_file(settings: Settings<'_>) -> Option<toml::Table> {
    (CONFIG_DIRS.iter().rev()).find_map(|dir| settings.toml(&Path::new(dir).join("storage.conf")))
}

/// The system's drop-ins in the folders of these names. One hides an earlier one of the same name.
fn drop_ins(settings: Settings<'_>, folders: &[&str]) -> impl Iterator<Item = toml::Table> {
    let mut files = BTreeMap::new();
    for dir in CONFIG_DIRS {
        for folder in folders {
            files.append(&mut settings.drop_ins(&Path::new(dir).join(folder), ".conf"));
        }
    }
    (files.into_values()).filter_map(move |file| settings.toml(&file))
}

fn system_layers(context: &Context) -> Vec<Layer> {
    let system = Settings::of_system(context);
    let drop_ins = drop_ins(system, &["storage.conf.d", "storage.rootful.conf.d"]);
    let files = main_file(system).into_iter().chain(drop_ins);
    files.map(|file| Layer::of_storage(&file)).collect()
}

fn users_layers(account: &Account<'_>, context: &Context) -> Vec<Layer> {
    let (system, author) = (Settings::of_system(context), Some(account));
    let own = Settings { context, author };
    let for_all = main_file(system).into_iter();
    let for_all = for_all.chain(drop_ins(system, &["storage.conf.d"]));
    let mut layers: Vec<_> = for_all.map(|file| Layer::for_users(&file)).collect();

    let for_one = format!("storage.rootless.conf.d/{}", account.uid);
    let mut files: Vec<_> = drop_ins(system, &["storage.rootless.conf.d", &for_one]).collect();
    if let Some(dir) = account.in_home(".config/containers") {
        let drop_ins = own.drop_ins(&dir.join("storage.conf.d"), ".conf");
        let paths = std::iter::once(dir.join("storage.conf")).chain(drop_ins.into_values());
        files.extend(paths.filter_map(|path| own.toml(&path)));
    }
    layers.extend(files.iter().map(Layer::of_user));
    layers
}

/// A user who has no session, such as that of a system unit, gets one in `/tmp`.
fn users_run_root(account: &Account<'_>, context: &Context) -> PathBuf {
    let usual = account.run_dir().join("containers");
    let in_tmp = ["storage-run", "containers-user", "podman-run"]
        .map(|name| PathBuf::from(format!("/tmp/{name}-{}/containers", account.uid)));
    let is_theirs = |path: &&PathBuf| {
        (account.hazards.reach(&context.host, path)).any(|it| owner_of(&it) == Some(account.uid))
    };
    let found = [&usual].into_iter().chain(&in_tmp).find(is_theirs);
    found.unwrap_or(&usual).clone()
}

fn crio_layers(context: &Context) -> Vec<Layer> {
    let system = Settings::of_system(context);
    let daemon = daemons::running(CRIO, 0, context).into_iter().next();
    let arguments = daemon.map(|it| it.arguments).unwrap_or_default();
    let path = |flags: &[&str], default: &str| arguments.path(flags).unwrap_or(default.into());
    let drop_ins = system.drop_ins(&path(&["--config-dir", "-d"], "/etc/crio/crio.conf.d"), "");
    let main = path(&["--config", "-c"], "/etc/crio/crio.conf");
    let files = [main].into_iter().chain(drop_ins.into_values());
    let value = |flags: &[&str]| arguments.path(flags)?.into_os_string().into_string().ok();
    (files.filter_map(|file| system.toml(&file)))
        .map(|file| Layer::new(&file, "crio", ["root", "runroot"]))
        .chain([Layer {
            graph: value(&["--root", "-r"]),
            run: value(&["--runroot"]),
        }])
        .collect()
}

/// Puts in the variables whose values follow from the account. `None` if there is any other.
fn expand(path: &str, account: Option<&Account<'_>>) -> Option<PathBuf> {
    let value = |name: &str| match (name, account) {
        ("UID", _) => Some(account.map_or(0, |it| it.uid).to_string()),
        ("HOME", None) => Some("/root".into()),
        ("HOME", Some(account)) => Some(account.home.as_ref()?.to_str()?.into()),
        ("USER" | "LOGNAME", Some(account)) => account.name.clone(),
        ("XDG_RUNTIME_DIR", Some(account)) => Some(account.run_dir().to_str()?.into()),
        _ => None,
    };
    let mut pieces = path.split('$');
    let mut expanded = pieces.next()?.to_owned();
    for piece in pieces {
        let (name, rest) = match piece.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => {
                let end = piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
                piece.split_at(end.unwrap_or(piece.len()))
            }
        };
        expanded.extend([value(name)?.as_str(), rest]);
    }
    Some(expanded.into())
}
