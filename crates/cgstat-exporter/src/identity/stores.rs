//! Finds the runtimes' stores on the host.

use std::path::Path;

use crate::host::{Fault, Users};
use crate::runtimes::{Context, Root, Runtime, Store};

const MAX_STORES: usize = u16::MAX as usize;

/// The stores found so far. None is ever removed, so an index stays valid.
#[derive(Default)]
pub struct Stores {
    pub known: Vec<Store>,
}

impl Stores {
    pub fn has(&self, runtime: &dyn Runtime) -> bool {
        (self.known.iter()).any(|store| store.runtime.name() == runtime.name())
    }

    /// Adds the stores of the system's instance that exist now.
    pub fn discover(&mut self, runtime: &'static dyn Runtime, context: &Context) {
        for root in runtime.roots(context) {
            self.add_below_each_rootfs(runtime, None, &root, context);
        }
    }

    pub fn discover_rootless(
        &mut self,
        runtime: &'static dyn Runtime,
        uid: u32,
        users: &mut Users,
        context: &Context,
    ) {
        if let Some(root) = (users.home(uid)).and_then(|home| runtime.rootless_root(uid, home)) {
            self.add_below_each_rootfs(runtime, Some(uid), &root, context);
        }
    }

    fn add_below_each_rootfs(
        &mut self,
        runtime: &'static dyn Runtime,
        user: Option<u32>,
        on_host: &Root,
        Context { host, .. }: &Context,
    ) {
        for path in host.candidates(&on_host.path) {
            for inner in runtime.inner_roots(&path) {
                self.add(runtime, user, &Root::at(inner));
            }
            let run = on_host.run.as_ref().map(|run| host.path(run));
            self.add(runtime, user, &Root { path, run });
        }
    }

    fn add(&mut self, runtime: &'static dyn Runtime, user: Option<u32>, root: &Root) {
        for (rank, &dir) in runtime.store_dirs().iter().enumerate() {
            let is_there = match root.path.join(dir).symlink_metadata().map_err(Fault::from) {
                Ok(_) => true,
                // A root that is closed to us is kept under its usual directory, to be reported.
                Err(fault) => fault == Fault::Denied && rank == 0,
            };
            if is_there && !self.knows(runtime, &root.path, dir) && self.known.len() < MAX_STORES {
                self.known.push(Store {
                    runtime,
                    user,
                    root: root.clone(),
                    dir,
                    cache: Default::default(),
                });
            }
        }
    }

    fn knows(&self, runtime: &dyn Runtime, root: &Path, dir: &str) -> bool {
        self.known.iter().any(|store| {
            (store.runtime.name(), store.dir, &*store.root.path) == (runtime.name(), dir, root)
        })
    }
}
