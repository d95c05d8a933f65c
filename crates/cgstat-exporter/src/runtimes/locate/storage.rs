//! The roots of the storage library, which Podman and CRI-O share.

use std::path::Path;

use super::locator::{Locator, Root};
use crate::runtimes::context::{Context, Options};

const GRAPH_ROOT: &str = "/var/lib/containers/storage";
const RUN_ROOT: &str = "/run/containers/storage";

pub struct GraphRoot;

impl Locator for GraphRoot {
    fn roots(&self, context: &Context) -> Vec<Root> {
        vec![system_root(&context.options)]
    }

    fn rootless_root(&self, uid: u32, home: &Path) -> Option<Root> {
        Some(Root {
            path: home.join(".local/share/containers/storage"),
            run: Some(format!("/run/user/{uid}/containers").into()),
        })
    }
}

pub struct EitherRoot;

impl Locator for EitherRoot {
    /// The bundles are in the run root too, so mounting that alone is enough.
    fn roots(&self, context: &Context) -> Vec<Root> {
        let root = system_root(&context.options);
        let run_root = root.run.clone().map(Root::at);
        [root].into_iter().chain(run_root).collect()
    }
}

fn system_root(options: &Options) -> Root {
    let (path, run) = (&options.containers_storage, &options.containers_runroot);
    Root {
        path: path.clone().unwrap_or(GRAPH_ROOT.into()),
        run: run.clone().or(Some(RUN_ROOT.into())),
    }
}
