//! The exporter's own flags. Help, completions, the man page and the reference all come from here.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, ValueHint::DirPath};
use humantime::Duration;

use super::families::{self, FamilyFlags};
use crate::cgroups::DEFAULT_MAX_CGROUPS;
use crate::engine::{CpuPercent, Pace};
use crate::logging;
use crate::runtimes::{DEFAULT_MAX_STOPPED, Endpoint, LabelPattern};
use crate::serve::{self, Address};

const WEB: &str = "Serving";
const PATHS: &str = "Paths";
const HEALTH: &str = "Container health";
const PEAKS: &str = "Peaks";
const SELECTION: &str = "Choosing cgroups and containers";
const RESOURCES: &str = "Resource limits";
const LOGGING: &str = "Logging";

#[derive(Debug, Parser)]
#[command(version, about, long_about = None, args_override_self = true, no_binary_name = true)]
pub struct Flags {
    /// Print the metrics once to standard output, and exit
    #[arg(long, group = "action")]
    pub once: bool,
    /// Show containers, services and jobs in a live table like top's. In a pipe, print the table
    /// once
    #[arg(long, group = "action")]
    pub top: bool,
    /// Check an exporter that is already running, and exit with 0 if it is healthy and 1 if not
    #[arg(long, group = "action")]
    pub healthcheck: bool,
    /// Print the man page, or the completion script for a shell
    #[arg(long, group = "action", value_name = "WHAT")]
    pub generate: Option<Document>,

    /// Address to listen on. Repeatable [default: :8080, on all interfaces]
    #[arg(long = "web.listen-address", value_name = "HOST:PORT", help_heading = WEB)]
    pub listen_addresses: Vec<Address>,
    /// Listen on the sockets that systemd passes in (socket activation)
    #[arg(long = "web.systemd-socket", help_heading = WEB)]
    pub systemd_socket: bool,
    /// URL path of the metrics [default: /metrics]
    #[arg(long = "web.telemetry-path", value_name = "PATH", help_heading = WEB)]
    #[arg(value_parser = metrics_path)]
    pub telemetry_path: Option<String>,
    /// File that sets up TLS and passwords, in the Prometheus exporter-toolkit format
    #[arg(long = "web.config.file", value_name = "FILE", help_heading = WEB)]
    #[arg(value_parser = clap::value_parser!(PathBuf))]
    pub web_config: Option<PathBuf>,
    /// Maximum number of open client connections
    #[arg(long = "web.max-connections", value_name = "N", help_heading = WEB)]
    #[arg(default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    pub max_connections: u16,

    /// Where the host's / is mounted [default: the first of /rootfs, /host/root, /host and /hostfs
    /// with proc/1, else /]
    #[arg(long = "path.rootfs", value_name = "DIR", value_hint = DirPath, help_heading = PATHS)]
    pub rootfs: Option<PathBuf>,
    /// Read cgroups from this directory, laid out like /sys/fs/cgroup [default: the host's cgroup
    /// mounts]
    #[arg(long = "path.cgroupfs", value_name = "DIR", value_hint = DirPath, help_heading = PATHS)]
    pub cgroupfs: Option<PathBuf>,
    /// Docker's data root, as a path on the host [default: detected]
    #[arg(long = "path.docker", value_name = "DIR", value_hint = DirPath, help_heading = PATHS)]
    pub docker_root: Option<PathBuf>,
    /// containerd's state directory, as a path on the host [default: detected]
    #[arg(long = "path.containerd", value_name = "DIR", value_hint = DirPath)]
    #[arg(help_heading = PATHS)]
    pub containerd_state: Option<PathBuf>,
    /// The storage directory (graphroot) of Podman and CRI-O, as a path on the host [default:
    /// detected]
    #[arg(long = "path.containers-storage", value_name = "DIR", value_hint = DirPath)]
    #[arg(help_heading = PATHS)]
    pub containers_storage: Option<PathBuf>,
    /// The state directory (runroot) of Podman and CRI-O, as a path on the host [default: detected]
    #[arg(long = "path.containers-runroot", value_name = "DIR", value_hint = DirPath)]
    #[arg(help_heading = PATHS)]
    pub containers_runroot: Option<PathBuf>,

    /// Get health check results from Docker's API at unix:///PATH or tcp://HOST:PORT [default: no
    /// connection]
    #[arg(long = "docker.host", value_name = "URL", help_heading = HEALTH)]
    pub docker_host: Option<Endpoint>,

    /// How often --collector.peaks samples memory and CPU use, from 100ms to 1m
    #[arg(long = "peaks.interval", value_name = "DURATION", help_heading = PEAKS)]
    #[arg(default_value_t = Pace::default().interval().into())]
    pub peaks_interval: Duration,
    /// Export the highest sample of this period, up to 1h. Set it to at least your scrape interval
    #[arg(long = "peaks.window", value_name = "DURATION", help_heading = PEAKS)]
    #[arg(default_value_t = Pace::default().window().into())]
    pub peaks_window: Duration,

    /// Export only this cgroup and its descendants. `*` matches within one path component.
    /// Repeatable
    #[arg(long = "cgroup.include", value_name = "CGROUP", help_heading = SELECTION)]
    #[arg(value_parser = cgroup_pattern)]
    pub include: Vec<String>,
    /// Leave out this cgroup and its descendants, even if --cgroup.include matches them. Repeatable
    #[arg(long = "cgroup.exclude", value_name = "CGROUP", help_heading = SELECTION)]
    #[arg(value_parser = cgroup_pattern)]
    pub exclude: Vec<String>,
    /// Leave out cgroups that are more than N levels below the root [default: 128]
    #[arg(long = "cgroup.max-depth", value_name = "N", help_heading = SELECTION)]
    pub max_depth: Option<u16>,
    /// Maximum number of cgroups to export
    #[arg(long = "cgroup.max-count", value_name = "N", help_heading = SELECTION)]
    #[arg(default_value_t = DEFAULT_MAX_CGROUPS)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_cgroups: usize,
    /// Export only the containers with one of these names. `*` is a wildcard. Repeatable
    #[arg(long = "containers.include", value_name = "NAME,...", help_heading = SELECTION)]
    #[arg(value_delimiter = ',', value_parser = container_pattern)]
    pub included_names: Vec<String>,
    /// Export only the containers with this label, plus those that --containers.include names.
    /// Repeatable
    #[arg(long = "containers.include-label", value_name = "KEY[=VALUE]", help_heading = SELECTION)]
    pub included_labels: Vec<LabelPattern>,
    /// Leave out the containers with one of these names, even if an include flag matches them.
    /// Repeatable
    #[arg(long = "containers.exclude", value_name = "NAME,...", help_heading = SELECTION)]
    #[arg(value_delimiter = ',', value_parser = container_pattern)]
    pub excluded_names: Vec<String>,
    /// Leave out the containers with this label, even if an include flag matches them. Repeatable
    #[arg(long = "containers.exclude-label", value_name = "KEY[=VALUE]", help_heading = SELECTION)]
    pub excluded_labels: Vec<LabelPattern>,
    /// Maximum number of stopped containers to export, newest first. 0 exports none
    #[arg(long = "containers.max-stopped", value_name = "N", help_heading = SELECTION)]
    #[arg(default_value_t = DEFAULT_MAX_STOPPED)]
    pub max_stopped: usize,
    /// Leave out the network metrics of containers that share the host's or another container's
    /// network
    #[arg(long = "network.skip-shared", help_heading = SELECTION)]
    pub skip_shared_networks: bool,
    /// Turn off all collectors except those that --collector.NAME or cAdvisor's flags turn on
    #[arg(long = "collector.disable-defaults", help_heading = families::HEADING)]
    pub disable_default_collectors: bool,

    #[command(flatten)]
    pub families: FamilyFlags,

    /// Maximum number of cgroup files kept open between scrapes to save CPU [default: as many as
    /// fit in 20 MiB of kernel memory]
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    pub max_held_files: Option<usize>,
    /// Maximum number of inotify watches. 0 turns inotify off [default: half of
    /// fs.inotify.max_user_watches]
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    pub max_watches: Option<usize>,
    /// CPU budget for measuring the sizes of container layers, logs and volumes, in percent of one
    /// core
    #[arg(long = "disk.cpu-percent", value_name = "PERCENT", help_heading = RESOURCES)]
    #[arg(default_value_t)]
    pub disk_budget: CpuPercent,

    /// Log only messages of this severity or higher
    #[arg(long = "log.level", value_name = "LEVEL", help_heading = LOGGING)]
    #[arg(value_enum, default_value_t)]
    pub log_level: logging::Level,
    /// Format of the log, which goes to standard error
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
