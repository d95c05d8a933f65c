//! Docker, which keeps a `config.v2.json` for each container.

use std::path::Path;

use serde::Deserialize;

use super::context::Context;
use super::docker_state::{RECORD, State};
use super::dockerd;
use super::json::{Few, Pairs, Text, unix_time};
use super::locate::{self, Locator};
use super::placement::Placement;
use super::record::{Gap, Network, Record};
use super::runtime::{Candidate, Claim, Runtime, Seen, Store};
use crate::host::{Fault, Fingerprint, HostDir, optional};
use crate::model::{ContainerId, HealthRecord, Need, Pid};

const NO_NETWORK_MODE: Gap = Gap {
    part: "their network mode, so shared traffic is not left out",
    file: "containers/ID/hostconfig.json",
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Container {
    name: Text,
    created: Text,
    restart_count: Option<u64>,
    has_been_manually_stopped: bool,
    config: Config,
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    image: Text,
    labels: Pairs,
    healthcheck: Option<Healthcheck>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Healthcheck {
    test: Few<Text>,
}

impl Config {
    /// Docker runs no check whose first word is another, such as `NONE`.
    fn has_check(&self) -> bool {
        let kind = self.healthcheck.as_ref().and_then(|it| it.test.first());
        kind.is_some_and(|kind| matches!(&**kind, b"CMD" | b"CMD-SHELL"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct HostConfig {
    network_mode: Text,
    cgroup_parent: Text,
}

pub struct Docker;

impl Runtime for Docker {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn claim(&self, cgroup: &Candidate<'_>) -> Option<Claim> {
        // Kata can take systemd's `SLICE:docker:ID` for a plain name.
        if cgroup.prefix == b"docker-" || cgroup.prefix.ends_with(b":docker:") {
            return Some(Claim::Certain);
        }
        let claim = if cgroup.is_in_pod {
            Claim::Possible
        } else {
            Claim::Likely
        };
        cgroup.is_bare().then_some(claim)
    }

    fn locator(&self) -> &'static dyn Locator {
        &locate::docker::DataRoot
    }

    fn store_dirs(&self) -> &'static [&'static str] {
        &["containers"]
    }

    fn lists_stopped(&self) -> bool {
        true
    }

    fn placement(&self, cgroupfs: &Path, context: &Context) -> Result<Placement, Fault> {
        dockerd::placement(cgroupfs, context)
    }

    fn cgroup(
        &self,
        store: &mut Store,
        dir: &HostDir,
        id: &ContainerId,
        placement: &Placement,
        context: &mut Context,
    ) -> Result<Vec<u8>, Fault> {
        let config = optional(host_config(dir, id, context)).or_else(|fault| {
            if fault.is_transient() {
                return Err(fault);
            }
            let message = format_args!("cannot read the cgroup parent in {id}/hostconfig.json: {fault}; the default is assumed");
            (context.telemetry.errors).report(fault.metadata_kind(), message);
            Ok(None)
        })?;
        let parent = config.unwrap_or_default().cgroup_parent;
        Ok(dockerd::cgroup(id, &parent, store.user, placement))
    }

    fn load(
        &self,
        _: &mut Store,
        dir: &HostDir,
        id: &ContainerId,
        seen: &mut Seen,
        context: &mut Context,
    ) -> Result<Option<Record>, Fault> {
        let path = format_args!("{id}/{RECORD}");
        let Some(container) =
            context.json_if_changed::<Container>(dir, path, &mut seen.fingerprint)?
        else {
            return Ok(None);
        };
        let (config, state) = (&container.config, &container.state);
        let name = container.name.strip_prefix(b"/").unwrap_or(&container.name);
        // Set by cri-dockerd.
        let kubernetes_type = config.labels.get("io.kubernetes.docker.type");
        let mut record = Record::new(name, &config.image, kubernetes_type == b"podsandbox")?;
        record.set_pod(&config.labels);
        record.metadata.labels = context.select_labels(&config.labels);

        record.metadata.created = unix_time(&container.created);
        record.metadata.started = unix_time(&state.started_at);
        record.metadata.restarts = container.restart_count;
        // The file has a result too, but Docker does not keep that current.
        let has_check = config.has_check();
        record.metadata.health = HealthRecord::InDaemon { has_check };
        record.pid = Pid::new(state.pid);
        record.metadata.life = Some(state.life(container.has_been_manually_stopped));
        record.exit_code = state.exit_code();

        record.network = match kubernetes_type {
            b"container" => Network::Joined,
            _ => match network(dir, id, context) {
                Ok(network) => network,
                Err(fault) if fault.is_transient() => return Err(fault),
                // A second file that stays unusable must not cost the name.
                Err(fault) => {
                    record.gap = Some((&NO_NETWORK_MODE, fault));
                    Network::Own
                }
            },
        };
        Ok(Some(record))
    }
}

fn host_config(
    dir: &HostDir,
    id: &ContainerId,
    context: &mut Context,
) -> Result<HostConfig, Fault> {
    let path = format_args!("{id}/hostconfig.json");
    let config = context.json_if_changed(dir, path, &mut Fingerprint::default())?;
    Ok(config.unwrap_or_default())
}

fn network(dir: &HostDir, id: &ContainerId, context: &mut Context) -> Result<Network, Fault> {
    if !(context.needs.has(Need::Network) && context.options.skip_shared_networks) {
        return Ok(Network::Own);
    }
    let mode = host_config(dir, id, context)?.network_mode;
    let is_shared = *mode == *b"host" || mode.starts_with(b"container:");
    Ok(if is_shared {
        Network::Shared
    } else {
        Network::Own
    })
}
