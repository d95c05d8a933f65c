//! Finds the runtimes' stores on the host.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::host::{Fault, Users};
use crate::runtimes::{Context, Root, Runtime, Store};

const MAX_STORES: usize = u16::MAX as usize;

/// The stores found so far. None is ever removed, so an index stays valid.
#[derive(Default)]
pub struct Stores {
    pub known: Vec<Store>,
    /// The runtime and the path of each.
    paths: HashSet<(&'static str, PathBuf)>,
    /// The runtimes whose latest search a shortage cut short.
    cut_short: HashSet<&'static str>,
}

impl Stores {
    pub fn has(&self, runtime: &dyn Runtime) -> bool {
        (self.known.iter()).any(|store| store.runtime.name() == runtime.name())
    }

    /// Whether a search has found a store of the runtime, and nothing kept it from finding more.
    pub fn is_complete(&self, runtime: &dyn Runtime) -> bool {
        self.has(runtime) && !self.cut_short.contains(runtime.name())
    }

    /// Adds the stores of the system's instance that exist now.
    pub fn discover(&mut self, runtime: &'static dyn Runtime, context: &Context) {
        for root in runtime.locator().roots(context) {
            self.add_below_each_rootfs(runtime, None, &root, context);
        }
        match context.met_shortage.take() {
            true => self.cut_short.insert(runtime.name()),
            false => self.cut_short.remove(runtime.name()),
        };
    }

    pub fn discover_rootless(
        &mut self,
        runtime: &'static dyn Runtime,
        uid: u32,
        users: &mut Users,
        context: &Context,
    ) {
        if let Some(root) =
            (users.home(uid)).and_then(|home| runtime.locator().rootless_root(uid, home))
        {
            self.add_below_each_rootfs(runtime, Some(uid), &root, context);
        }
    }

    fn add_below_each_rootfs(
        &mut self,
        runtime: &'static dyn Runtime,
        user: Option<u32>,
        on_host: &Root,
        context: &Context,
    ) {
        let host = &context.host;
        for path in host.candidates(&on_host.path) {
            for inner in runtime.locator().inner_roots(&path, context) {
                self.add(runtime, user, &Root::at(inner), context);
            }
            let run = on_host.run.as_ref().map(|run| host.path(run));
            self.add(runtime, user, &Root { path, run }, context);
        }
    }

    fn add(
        &mut self,
        runtime: &'static dyn Runtime,
        user: Option<u32>,
        root: &Root,
        context: &Context,
    ) {
        for (rank, &dir) in runtime.store_dirs().iter().enumerate() {
            let path = root.path.join(dir);
            let is_there = match path.symlink_metadata().map_err(Fault::from) {
                Ok(_) => true,
                // A root that is closed to us is kept under its usual directory, to be reported.
                Err(fault) => {
                    context.unless_shortage(fault).is_ok() && fault == Fault::Denied && rank == 0
                }
            };
            if is_there
                && self.known.len() < MAX_STORES
                && self.paths.insert((runtime.name(), path))
            {
                self.known.push(Store::new(runtime, user, root, dir));
            }
        }
    }
}
