//! Turns the command line into what to do.

mod cadvisor;
mod collectors;
mod families;
mod features;
mod flags;
mod manual;
mod running;
#[cfg(test)]
mod tests;

use std::ffi::OsString;

use clap::{ArgMatches, Command, CommandFactory, FromArgMatches};
use clap_complete::Shell;

use crate::cgroups::Selection;
use crate::engine::{Config, Pace};
use crate::metrics::{Collector, Collectors, lean};
use crate::runtimes::{ContainerFilter, Patterns};
use crate::serve::{self, Address, Listen};
use crate::{Error, logging, runtimes};
use cadvisor::Translation;
use families::Preset;
use flags::{Document, Flags};
pub use running::running_exporter;

const NAME: &str = env!("CARGO_PKG_NAME");
const DEFAULT_PORT: u16 = 8080;
const DEFAULT_METRICS_PATH: &str = "/metrics";

#[derive(Debug)]
pub struct Invocation {
    pub action: Action,
    pub log: logging::Options,
    /// Says what was accepted but has no effect.
    pub notice: Option<String>,
    /// The same for our own flags, where it is likelier to be a mistake.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub enum Action {
    Serve(Box<Config>, serve::Options),
    Once(Box<Config>),
    Top(Box<Config>),
    /// `None` if the flags do not say where the exporter listens.
    Healthcheck(Option<Listen>),
    Print(Vec<u8>),
}

/// Takes the arguments that follow the program's name.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Invocation, Error> {
    let (cadvisor, own) = cadvisor::translate(arguments)?;
    let matches = match manual::with_help(command()).try_get_matches_from(own) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => return Err(one_line(&error).into()),
        Err(help) => {
            return Ok(Invocation {
                action: Action::Print(help.to_string().into()),
                log: logging::Options::default(),
                notice: None,
                warnings: Vec::new(),
            });
        }
    };
    let flags = Flags::from_arg_matches(&matches)?;
    let log = logging::Options {
        level: flags.log_level,
        format: flags.log_format,
    };
    let notice = cadvisor.notice();
    let listen = listen(&flags, &cadvisor)?;

    let mut warnings = Vec::new();
    let action = if let Some(document) = flags.generate {
        Action::Print(generate(document)?)
    } else if flags.healthcheck {
        Action::Healthcheck(listen)
    } else {
        let is_top = flags.top;
        let web = (!flags.once && !is_top).then(|| web_options(&flags, &cadvisor, listen));
        let config = Box::new(config(flags, &matches, cadvisor, &mut warnings)?);
        match web {
            Some(web) => Action::Serve(config, web),
            None if is_top => Action::Top(config),
            None => Action::Once(config),
        }
    };
    Ok(Invocation {
        action,
        log,
        notice,
        warnings,
    })
}

fn command() -> Command {
    let command = Flags::command().bin_name(NAME).args(collectors::flags());
    match features::long_version() {
        Some(version) => command.long_version(version),
        None => command,
    }
}

/// clap's message without its usage section.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    let lines: Vec<_> = lines
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
        .filter(|line| !line.is_empty())
        .collect();
    format!("{}; see --help", lines.join("; "))
}

fn generate(document: Document) -> Result<Vec<u8>, Error> {
    let mut text = Vec::new();
    let mut complete = |shell| clap_complete::generate(shell, &mut command(), NAME, &mut text);
    match document {
        Document::Bash => complete(Shell::Bash),
        Document::Zsh => complete(Shell::Zsh),
        Document::Fish => complete(Shell::Fish),
        Document::Man => manual::write_man_page(command(), &mut text)?,
    }
    Ok(text)
}

/// No way of naming an address overrides another, which might have been meant to restrict access.
fn listen(flags: &Flags, cadvisor: &Translation) -> Result<Option<Listen>, Error> {
    let own = &flags.listen_addresses;
    match (flags.systemd_socket, own.is_empty(), cadvisor.address()) {
        (false, true, None) => Ok(None),
        (true, true, None) => Ok(Some(Listen::Systemd)),
        (false, false, None) => Ok(Some(Listen::Addresses(own.clone()))),
        (false, true, Some(address)) => Ok(Some(Listen::Addresses(vec![address]))),
        _ => Err("say where to listen in one way only: \
            --web.listen-address, --web.systemd-socket, or -listen_ip and -port"
            .into()),
    }
}

fn web_options(flags: &Flags, cadvisor: &Translation, listen: Option<Listen>) -> serve::Options {
    let metrics_path = flags.telemetry_path.as_deref();
    let metrics_path = metrics_path.or(cadvisor.metrics_path.as_deref());
    serve::Options {
        listen: listen.unwrap_or_else(|| Listen::Addresses(vec![Address::new("", DEFAULT_PORT)])),
        path_prefix: cadvisor.path_prefix.clone(),
        metrics_path: metrics_path.unwrap_or(DEFAULT_METRICS_PATH).into(),
        access_file: flags.web_config.clone(),
        max_connections: flags.max_connections.into(),
    }
}

fn config(
    flags: Flags,
    matches: &ArgMatches,
    mut cadvisor: Translation,
    warnings: &mut Vec<String>,
) -> Result<Config, Error> {
    let mut defaults = Collectors::NONE;
    if !flags.disable_default_collectors {
        defaults = Collectors::default();
        defaults.set(Collector::Peaks, flags.top);
    }
    let mut collectors = cadvisor.switch_collectors(defaults);
    let asked_for = collectors::apply(matches, &mut collectors);
    let is_lean = flags.families.preset == Preset::Lean;
    if is_lean && !cadvisor.has_chosen_labels {
        cadvisor.runtimes.all_labels = false;
        (cadvisor.runtimes.allowed_labels).extend(lean::CONTAINER_LABELS.map(String::from));
    }
    let enabled = cadvisor.enabled_groups();
    let families = (flags.families).choose(collectors, asked_for, enabled, warnings)?;
    Ok(Config {
        rootfs: flags.rootfs,
        cgroupfs: flags.cgroupfs,
        collectors,
        families,
        selection: Selection {
            include: flags.include,
            exclude: flags.exclude,
            max_depth: flags.max_depth,
            max_cgroups: flags.max_cgroups,
            workloads_only: is_lean,
            ..cadvisor.selection
        },
        runtimes: runtimes::Options {
            docker_root: flags.docker_root,
            daemon: flags.docker_host,
            containerd_state: flags.containerd_state,
            containers_storage: flags.containers_storage,
            containers_runroot: flags.containers_runroot,
            skip_shared_networks: flags.skip_shared_networks,
            max_stopped: flags.max_stopped,
            containers: ContainerFilter {
                include: Patterns {
                    names: flags.included_names,
                    labels: flags.included_labels,
                },
                exclude: Patterns {
                    names: flags.excluded_names,
                    labels: flags.excluded_labels,
                },
            },
            ..cadvisor.runtimes
        },
        max_held_files: flags.max_held_files,
        max_watches: flags.max_watches,
        disk_budget: flags.disk_budget,
        pace: Pace::new(*flags.peaks_interval, *flags.peaks_window)?,
    })
}
