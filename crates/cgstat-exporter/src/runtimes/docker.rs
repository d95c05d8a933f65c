//! Docker's `config.v2.json`.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use crate::host::{Fault, Fingerprint, HostDir};
use crate::identity::path::ContainerId;
use crate::identity::processes::Pid;
use crate::metrics::Collector;
use crate::runtimes::metadata::{Layer, Metadata, Network, Pairs, Reader, Text, unix_time};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Container {
    name: Text,
    created: Text,
    driver: Text,
    restart_count: Option<u64>,
    config: Config,
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    image: Text,
    labels: Pairs,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct State {
    running: bool,
    restarting: bool,
    pid: u32,
    exit_code: Option<i64>,
    started_at: Text,
    finished_at: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct HostConfig {
    network_mode: Text,
}

pub fn load(
    root: &Path,
    folder: &HostDir,
    id: &ContainerId,
    seen: &mut Fingerprint,
    reader: &mut Reader,
) -> Result<Option<Metadata>, Fault> {
    let path = format_args!("{id}/config.v2.json");
    let Some(container) = reader.json_if_changed::<Container>(folder, path, seen)? else {
        return Ok(None);
    };
    let (config, state) = (&container.config, &container.state);
    let name = container.name.strip_prefix(b"/").unwrap_or(&container.name);
    // Set by cri-dockerd.
    let kubernetes_type = config.labels.get("io.kubernetes.docker.type");
    let mut metadata = Metadata::new(name, &config.image, kubernetes_type == b"podsandbox")?;
    metadata.add_kubelet_labels(&config.labels);
    metadata.add_labels(&reader.container_labels(&config.labels));

    metadata.created = unix_time(&container.created);
    metadata.started = unix_time(&state.started_at);
    metadata.restarts = container.restart_count;
    metadata.pid = Pid::new(state.pid);
    let has_run = metadata.started.or(unix_time(&state.finished_at)).is_some();
    // One that was only created has the exit code 0, and one that failed to start has another.
    metadata.exit_code = state
        .exit_code
        .filter(|&code| (!state.running || state.restarting) && (has_run || code != 0));
    metadata.network = match kubernetes_type {
        b"container" => Network::Joined,
        _ => or_unless_transient(network(folder, id, reader), Network::Own)?,
    };
    if reader.wants(Collector::Disk) && *container.driver == *b"overlay2" {
        metadata.layer = or_unless_transient(layer(root, id, reader).map(Some), None)?;
    }
    Ok(Some(metadata))
}

/// A second file that is lastingly unusable must not cost the name.
fn or_unless_transient<T>(result: Result<T, Fault>, fallback: T) -> Result<T, Fault> {
    result.or_else(|fault| {
        if fault.is_transient() {
            Err(fault)
        } else {
            Ok(fallback)
        }
    })
}

fn network(folder: &HostDir, id: &ContainerId, reader: &mut Reader) -> Result<Network, Fault> {
    if !(reader.wants(Collector::Network) && reader.options.skip_shared_networks) {
        return Ok(Network::Own);
    }
    let path = format_args!("{id}/hostconfig.json");
    let config: Option<HostConfig> =
        reader.json_if_changed(folder, path, &mut Fingerprint::default())?;
    let mode = config.unwrap_or_default().network_mode;
    Ok(if *mode == *b"host" || mode.starts_with(b"container:") {
        Network::Shared
    } else {
        Network::Own
    })
}

fn layer(root: &Path, id: &ContainerId, reader: &mut Reader) -> Result<Arc<Layer>, Fault> {
    let path = format_args!("image/overlay2/layerdb/mounts/{id}/mount-id");
    let (mount, _) = reader.word(&HostDir::open(root)?, path)?;
    Ok(Arc::new(Layer {
        root: root.into(),
        path: [b"overlay2/", mount, b"/diff"].concat(),
    }))
}
