//! The exporter's own flags. Help, completions, the man page and the reference all come from here.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, ValueHint::DirPath};
use humantime::Duration;

use super::families::FamilyFlags;
use crate::cgroups::DEFAULT_MAX_CGROUPS;
use crate::engine::{CpuPercent, Pace};
use crate::logging;
use crate::runtimes::{DEFAULT_MAX_STOPPED, Endpoint, LabelPattern};
use crate::serve::{self, Address};

const WEB: &str = "Serving";
const PATHS: &str = "Paths";
const HEALTH: &str = "Health checks";
const PEAKS: &str = "Peaks";
const SELECTION: &str = "Selection";
const RESOURCES: &str = "Resources";
const LOGGING: &str = "Logging";

#[derive(Debug, Parser)]
#[command(version, about, long_about = None, args_override_self = true, no_binary_name = true)]
pub struct Flags {
    /// Print one scrape and exit
    #[arg(long, group = "action")]
    pub once: bool,
    /// Show workloads in a live table; in a pipe, print it once
    #[arg(long, group = "action")]
    pub top: bool,
    /// Exit 0 if the running exporter is healthy, or else 1
    #[arg(long, group = "action")]
    pub healthcheck: bool,
    /// Print the man page or a shell's completions
    #[arg(long, group = "action", value_name = "WHAT")]
    pub generate: Option<Document>,

    /// Where to listen; repeatable [default: :8080, which is every address]
    #[arg(long = "web.listen-address", value_name = "HOST:PORT", help_heading = WEB)]
    pub listen_addresses: Vec<Address>,
    /// Use the sockets that systemd passes in
    #[arg(long = "web.systemd-socket", help_heading = WEB)]
    pub systemd_socket: bool,
    /// Where metrics are served [default: /metrics]
    #[arg(long = "web.telemetry-path", value_name = "PATH", help_heading = WEB)]
    #[arg(value_parser = metrics_path)]
    pub telemetry_path: Option<String>,
    /// TLS and passwords, in the Prometheus exporter-toolkit format
    #[arg(long = "web.config.file", value_name = "FILE", help_heading = WEB)]
    #[arg(value_parser = clap::value_parser!(PathBuf))]
    pub web_config: Option<PathBuf>,
    /// The most connections open at once
    #[arg(long = "web.max-connections", value_name = "N", help_heading = WEB)]
    #[arg(default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    pub max_connections: u16,

    /// The host's root [default: /rootfs, /host/root, /host or /hostfs if a host is there, or else /]
    #[arg(long = "path.rootfs", value_name = "DIR", value_hint = DirPath, help_heading = PATHS)]
    pub rootfs: Option<PathBuf>,
    /// A bare cgroup tree, read in place of the host's mounts
    #[arg(long = "path.cgroupfs", value_name = "DIR", value_hint = DirPath, help_heading = PATHS)]
    pub cgroupfs: Option<PathBuf>,
    /// Docker's data root, as the host names it
    #[arg(long = "path.docker", value_name = "DIR", value_hint = DirPath, help_heading = PATHS)]
    pub docker_root: Option<PathBuf>,
    /// containerd's state directory, as the host names it
    #[arg(long = "path.containerd", value_name = "DIR", value_hint = DirPath)]
    #[arg(help_heading = PATHS)]
    pub containerd_state: Option<PathBuf>,
    /// The graph root of Podman and CRI-O, as the host names it
    #[arg(long = "path.containers-storage", value_name = "DIR", value_hint = DirPath)]
    #[arg(help_heading = PATHS)]
    pub containers_storage: Option<PathBuf>,
    /// The run root of Podman and CRI-O, as the host names it
    #[arg(long = "path.containers-runroot", value_name = "DIR", value_hint = DirPath)]
    #[arg(help_heading = PATHS)]
    pub containers_runroot: Option<PathBuf>,

    /// Ask Docker for the results of health checks, at unix:///PATH or tcp://HOST:PORT [default: no connection]
    #[arg(long = "docker.host", value_name = "URL", help_heading = HEALTH)]
    pub docker_host: Option<Endpoint>,

    /// With --collector.peaks, the time between two samples, from 100ms to 1m
    #[arg(long = "peaks.interval", value_name = "DURATION", help_heading = PEAKS)]
    #[arg(default_value_t = Pace::default().interval().into())]
    pub peaks_interval: Duration,
    /// For how long a peak is shown, up to 1h; no shorter than the time between scrapes
    #[arg(long = "peaks.window", value_name = "DURATION", help_heading = PEAKS)]
    #[arg(default_value_t = Pace::default().window().into())]
    pub peaks_window: Duration,

    /// Export only this subtree; repeatable; `*` matches within one name
    #[arg(long = "cgroup.include", value_name = "CGROUP", help_heading = SELECTION)]
    #[arg(value_parser = cgroup_pattern)]
    pub include: Vec<String>,
    /// Leave out this subtree, even if it is included; repeatable
    #[arg(long = "cgroup.exclude", value_name = "CGROUP", help_heading = SELECTION)]
    #[arg(value_parser = cgroup_pattern)]
    pub exclude: Vec<String>,
    /// Leave out deeper cgroups; the root has depth 0. Without it, only extreme depths are cut
    #[arg(long = "cgroup.max-depth", value_name = "N", help_heading = SELECTION)]
    pub max_depth: Option<u16>,
    /// Leave out cgroups beyond this many
    #[arg(long = "cgroup.max-count", value_name = "N", help_heading = SELECTION)]
    #[arg(default_value_t = DEFAULT_MAX_CGROUPS)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_cgroups: usize,
    /// Export only containers of this name, or with an included label; repeatable; `*` matches anything
    #[arg(long = "containers.include", value_name = "NAME,...", help_heading = SELECTION)]
    #[arg(value_delimiter = ',', value_parser = container_pattern)]
    pub included_names: Vec<String>,
    /// Export only containers with this label, or of an included name; repeatable
    #[arg(long = "containers.include-label", value_name = "KEY[=VALUE]", help_heading = SELECTION)]
    pub included_labels: Vec<LabelPattern>,
    /// Leave out containers of this name, even if they are included; repeatable
    #[arg(long = "containers.exclude", value_name = "NAME,...", help_heading = SELECTION)]
    #[arg(value_delimiter = ',', value_parser = container_pattern)]
    pub excluded_names: Vec<String>,
    /// Leave out containers with this label, even if they are included; repeatable
    #[arg(long = "containers.exclude-label", value_name = "KEY[=VALUE]", help_heading = SELECTION)]
    pub excluded_labels: Vec<LabelPattern>,
    /// Export only this many containers that neither run nor restart, the newest; 0 exports none
    #[arg(long = "containers.max-stopped", value_name = "N", help_heading = SELECTION)]
    #[arg(default_value_t = DEFAULT_MAX_STOPPED)]
    pub max_stopped: usize,
    /// Leave out the traffic of containers on the host's or another container's network
    #[arg(long = "network.skip-shared", help_heading = SELECTION)]
    pub skip_shared_networks: bool,
    /// Run only the collectors that other flags turn on
    #[arg(long = "collector.disable-defaults", help_heading = SELECTION)]
    pub disable_default_collectors: bool,

    #[command(flatten)]
    pub families: FamilyFlags,

    /// Files kept open between scrapes; each saves CPU and pins kernel memory [default: 20 MiB of it]
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    pub max_held_files: Option<usize>,
    /// inotify watches; 0 turns inotify off [default: a share of the user's limit]
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    pub max_watches: Option<usize>,
    /// The share of one core that measuring layers, logs and volumes may take
    #[arg(long = "disk.cpu-percent", value_name = "PERCENT", help_heading = RESOURCES)]
    #[arg(default_value_t)]
    pub disk_budget: CpuPercent,

    /// The least severity that is logged
    #[arg(long = "log.level", value_name = "LEVEL", help_heading = LOGGING)]
    #[arg(value_enum, default_value_t)]
    pub log_level: logging::Level,
    /// The form of the log, which goes to standard error
    #[arg(long = "log.format", value_name = "FORMAT", help_heading = LOGGING)]
    #[arg(value_enum, default_value_t)]
    pub log_format: logging::Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Document {
    Man,
    Bash,
    Zsh,
    Fish,
}

pub fn url_path(text: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"?#\"<>\\`".contains(&byte);
    if text.starts_with('/') && !text.starts_with("//") && text.bytes().all(is_plain) {
        Ok(text.into())
    } else {
        Err("expected the path of a URL, starting with a slash".into())
    }
}

pub fn metrics_path(text: &str) -> Result<String, String> {
    if text == serve::HEALTH_PATH {
        return Err("that path belongs to the health check".into());
    }
    url_path(text)
}

fn container_pattern(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("expected a container's name, such as web or shop-*".into()),
        name if name.starts_with('/') => {
            Err("expected a container's name, which starts with no slash; --cgroup.include and --cgroup.exclude take paths".into())
        }
        name if name.contains('=') => {
            Err("expected a container's name; --containers.include-label and --containers.exclude-label take labels".into())
        }
        // No runtime allows any of these in a name.
        name if name.contains(['"', '\'']) => Err("expected a name without quotes".into()),
        name if name.contains(char::is_whitespace) => {
            Err("expected commas between names, and no spaces in them".into())
        }
        name if name.contains(|it| r"^$|?[](){}\".contains(it)) => {
            Err("expected a name in which only * is special, such as shop-*".into())
        }
        name => Ok(name.into()),
    }
}

fn cgroup_pattern(text: &str) -> Result<String, String> {
    if text.starts_with('/') {
        Ok(text.into())
    } else {
        Err("expected a path from the root cgroup, such as /system.slice/*.service".into())
    }
}
