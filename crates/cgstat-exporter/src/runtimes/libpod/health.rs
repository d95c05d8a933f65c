//! The result of a container's health check, which Podman writes to a file after each run of it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::host::{Fault, Fingerprint, HostDir};
use crate::model::{ContainerId, Health};
use crate::runtimes::context::Context;
use crate::runtimes::json::Text;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Results {
    status: Text,
}

#[derive(Default)]
pub struct HealthLog {
    pub health: Option<Health>,
    fingerprint: Fingerprint,
    /// The last read met a malformed file.
    was_torn: bool,
    /// `--health-log-destination`, and where this process finds that.
    chosen_dir: Option<(Vec<u8>, PathBuf)>,
}

impl HealthLog {
    /// `run_dir` has a folder for each container. A fault is one that has cost the result.
    pub fn update(
        &mut self,
        id: &ContainerId,
        run_dir: Result<&HostDir, Fault>,
        chosen_dir: Option<&[u8]>,
        user: Option<u32>,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let results = self.read(id, run_dir, chosen_dir, user, context);
        let was_torn = std::mem::take(&mut self.was_torn);
        match results {
            Ok(None) if !was_torn => return Ok(()),
            Ok(Some(results)) => {
                self.health = match &*results.status {
                    b"healthy" => Some(Health::Healthy),
                    b"unhealthy" => Some(Health::Unhealthy),
                    // From 5.3 on, a container begins with `reset`.
                    b"starting" | b"reset" | b"" => Some(Health::Starting),
                    _ => None,
                };
                return Ok(());
            }
            // Podman empties the file and then fills it, so one look at half of it means nothing.
            Err(Fault::Malformed) => self.was_torn = true,
            Ok(None) => {
                (self.health, self.was_torn) = (None, true);
                return Err(Fault::Malformed);
            }
            Err(fault) => {
                (self.health, self.fingerprint) = Default::default();
                return Err(fault);
            }
        }
        Ok(())
    }

    fn read(
        &mut self,
        id: &ContainerId,
        run_dir: Result<&HostDir, Fault>,
        chosen_dir: Option<&[u8]>,
        user: Option<u32>,
        context: &mut Context,
    ) -> Result<Option<Results>, Fault> {
        let seen = &mut self.fingerprint;
        if let Some(on_host) = chosen_dir {
            self.chosen_dir.take_if(|(known, _)| known != on_host);
            let (_, path) = match &mut self.chosen_dir {
                Some(known) => known,
                unknown => {
                    let path = context
                        .host
                        .path_for(user, Path::new(OsStr::from_bytes(on_host)));
                    unknown.insert((on_host.into(), path.ok_or(Fault::Missing)?))
                }
            };
            let dir = HostDir::open(path)?;
            return context.json_if_changed(&dir, format_args!("{id}-healthcheck.log"), seen);
        }
        let dir = run_dir?;
        match context.json_if_changed(dir, format_args!("{id}/healthcheck.log"), seen) {
            // Before 5.3 there is no file until the container has started.
            Err(Fault::Missing) => {
                (dir.stamp(format_args!("{id}"))).map(|_| Some(Results::default()))
            }
            results => results,
        }
    }
}
