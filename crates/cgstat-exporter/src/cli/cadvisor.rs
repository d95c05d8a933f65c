//! cAdvisor's flags, in Go's syntax: each is implemented, ignored with a notice, or refused.

use std::ffi::OsString;

use super::DEFAULT_PORT;
use super::flags::{metrics_path, url_path};
use crate::cgroups::Selection;
use crate::metrics::{Collector, Collectors};
use crate::runtimes;
use crate::serve::Address;

/// What cAdvisor's flags asked for.
#[derive(Default)]
pub struct Translation {
    pub metrics_path: Option<String>,
    pub path_prefix: String,
    pub selection: Selection,
    pub runtimes: runtimes::Options,
    /// Whether `-store_container_labels` was given, which then overrides a preset.
    pub has_chosen_labels: bool,
    listen_ip: Option<String>,
    port: Option<u16>,
    enabled_groups: Vec<String>,
    disabled_groups: Option<Vec<String>>,
    ignored_flags: Vec<&'static str>,
}

pub enum Treatment {
    Implemented(fn(&mut Translation, &str) -> Result<(), String>),
    Ignored,
    /// Unless its value is empty or false, which asks for nothing.
    Refused,
}

/// Flags that are treated alike.
pub struct Rule {
    /// Separated by spaces. A name that ends in `=` takes a value; the others are booleans.
    names: &'static str,
    pub treatment: Treatment,
    pub explanation: &'static str,
}

const fn implemented(
    names: &'static str,
    explanation: &'static str,
    apply: fn(&mut Translation, &str) -> Result<(), String>,
) -> Rule {
    rule(names, Treatment::Implemented(apply), explanation)
}

const fn rule(names: &'static str, treatment: Treatment, explanation: &'static str) -> Rule {
    Rule {
        names,
        treatment,
        explanation,
    }
}

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    implemented("listen_ip=", "sets the host part of --web.listen-address",
        |to, ip| set(&mut to.listen_ip, Some(ip.trim_matches(['[', ']']).into()))),
    implemented("port=", "sets the port of --web.listen-address",
        |to, port| set(&mut to.port, Some(port.parse().map_err(|_| "expected a port number")?))),
    implemented("prometheus_endpoint=", "the same as --web.telemetry-path",
        |to, path| set(&mut to.metrics_path, Some(metrics_path(path)?))),
    implemented("url_base_prefix=", "prefixes every URL path; /healthz also answers without the prefix",
        |to, prefix| set(&mut to.path_prefix, path_prefix(prefix)?)),
    implemented("enable_metrics=", "turns these metric groups on, and cAdvisor's other groups off",
        |to, names| set(&mut to.enabled_groups, groups(names)?)),
    implemented("disable_metrics=", "turns these metric groups off, and cAdvisor's other groups on",
        |to, names| set(&mut to.disabled_groups, Some(groups(names)?))),
    implemented("docker_only", "exports only the root cgroup, pods, and containers of any runtime",
        |to, on| set(&mut to.selection.containers_only, boolean(on)?)),
    implemented("raw_cgroup_prefix_whitelist=", "exports a cgroup other than the root, a pod or a container only if its path has one of these prefixes",
        |to, prefixes| set(&mut to.selection.plain_prefixes, list(prefixes))),
    implemented("disable_root_cgroup_stats", "leaves out the root cgroup",
        |to, on| set(&mut to.selection.skip_root, boolean(on)?)),
    implemented("store_container_labels", "if false, only the container labels in -whitelisted_container_labels are exported",
        |to, on| { to.has_chosen_labels = true; set(&mut to.runtimes.all_labels, boolean(on)?) }),
    implemented("whitelisted_container_labels=", "lists the container labels to export when -store_container_labels is false",
        |to, names| set(&mut to.runtimes.allowed_labels, list(names))),
    implemented("docker_root=", "adds a directory to the search for Docker's data root",
        |to, root| set(&mut to.runtimes.docker_fallback_root, (!root.is_empty()).then(|| root.into()))),

    rule("housekeeping_interval= max_housekeeping_interval= global_housekeeping_interval= \
        allow_dynamic_housekeeping initial_splay_factor= jitter_factor= \
        update_machine_info_interval= max_procs=",
        Treatment::Ignored, "there is no housekeeping loop; one thread reads the values at each scrape"),
    rule("storage_duration= event_storage_age_limit= event_storage_event_limit=",
        Treatment::Ignored, "no history is kept"),
    rule("docker=",
        Treatment::Ignored, "names are read from Docker's files; for health check results, use --docker.host"),
    rule("podman= containerd= containerd-namespace= crio_client_timeout=",
        Treatment::Ignored, "names are read from the runtimes' files, not from their sockets"),
    rule("machine_id_file= boot_id_file=",
        Treatment::Ignored, "the IDs are read from their standard paths on the host"),
    rule("v= vmodule= logtostderr alsologtostderr stderrthreshold= one_output add_dir_header \
        skip_headers skip_log_headers log_backtrace_at= log_dir= log_file= log_file_max_size= \
        log_cadvisor_usage",
        Treatment::Ignored, "the log goes to standard error; see --log.level and --log.format"),
    rule("application_metrics_count_limit= container_hints= enable_load_reader profiling \
        referenced_reset_interval= resctrl_interval= http_auth_realm= http_digest_realm=",
        Treatment::Ignored, "these configure features that this exporter does not have"),
    rule("storage_driver_buffer_duration= storage_driver_db= storage_driver_host= \
        storage_driver_table= storage_driver_user= storage_driver_password= \
        storage_driver_es_enable_sniffer storage_driver_es_host= storage_driver_es_index= \
        storage_driver_es_type= storage_driver_influxdb_retention_policy= \
        storage_driver_kafka_broker_list= storage_driver_kafka_topic= \
        bq_account= bq_credentials_file= bq_id= bq_project_id= bq_secret=",
        Treatment::Ignored, "these only configure -storage_driver (refused below)"),

    rule("http_auth_file= http_digest_file=",
        Treatment::Refused, "passwords are set in --web.config.file and then also protect the metrics"),
    rule("docker-tls docker-tls-ca= docker-tls-cert= docker-tls-key=",
        Treatment::Refused, "--docker.host uses only plain HTTP, to Docker's socket or a local proxy"),
    rule("collector_cert= collector_key= storage_driver_secure storage_driver_kafka_ssl_ca= \
        storage_driver_kafka_ssl_cert= storage_driver_kafka_ssl_key= \
        storage_driver_kafka_ssl_verify",
        Treatment::Refused, "the exporter never connects to application collectors or storage backends"),
    rule("storage_driver=",
        Treatment::Refused, "metrics are only scraped, never pushed"),
    rule("env_metadata_whitelist= docker_env_metadata_whitelist= \
        containerd_env_metadata_whitelist=",
        Treatment::Refused, "environment variables hold secrets and are never exported"),
    rule("perf_events_config=",
        Treatment::Refused, "perf events are not measured"),
];

/// cAdvisor's groups that exist here, each under the name of its first collector.
pub const GROUPS: &[&[Collector]] = &[
    &[Collector::Cpu],
    &[Collector::PerCpu],
    &[Collector::Memory, Collector::MemoryDetail],
    &[Collector::MemoryNuma],
    &[Collector::Hugetlb],
    &[Collector::Oom],
    &[Collector::DiskIo],
    &[Collector::Disk, Collector::Filesystem],
    &[Collector::Network],
    &[Collector::Pressure],
    &[Collector::Process],
];

/// cAdvisor's other groups, present and retired.
pub const ABSENT_GROUPS: &str = "accelerator advtcp app cpuLoad cpu_topology cpuset perf_event \
    referenced_memory resctrl sched tcp udp";

impl Rule {
    /// Each flag's name, and whether it takes a value.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let names = self.names.split(' ');
        names.map(|name| (name.trim_end_matches('='), name.ends_with('=')))
    }
}

/// Takes cAdvisor's flags out of `arguments`, and returns the rest.
pub fn translate(
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<(Translation, Vec<OsString>), String> {
    let mut translation = Translation::default();
    let mut rest = Vec::new();
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let Some(flag) = argument.to_str().and_then(without_dashes) else {
            rest.push(argument);
            continue;
        };
        let (name, attached) = flag
            .split_once('=')
            .map_or((flag, None), |(name, value)| (name, Some(value)));
        let Some((rule, name, takes_value)) = find(name) else {
            // Go reads `-version` as a word, where clap would see seven letters.
            let is_word = name.len() > 1 && name.starts_with(char::is_alphabetic);
            rest.push(if is_word {
                format!("--{flag}").into()
            } else {
                argument
            });
            continue;
        };
        let value = match attached {
            Some(value) => value.into(),
            None if takes_value => (arguments.next().and_then(|next| next.into_string().ok()))
                .ok_or_else(|| format!("-{name} needs a value"))?,
            None => "true".to_owned(),
        };
        translation
            .apply(rule, name, takes_value, &value)
            .map_err(|problem| format!("-{name}: {problem}"))?;
    }
    Ok((translation, rest))
}

fn without_dashes(argument: &str) -> Option<&str> {
    argument.strip_prefix("--").or(argument.strip_prefix('-'))
}

fn find(wanted: &str) -> Option<(&'static Rule, &'static str, bool)> {
    RULES.iter().find_map(|rule| {
        let (name, takes_value) = rule.flags().find(|(name, _)| *name == wanted)?;
        Some((rule, name, takes_value))
    })
}

impl Translation {
    fn apply(
        &mut self,
        rule: &Rule,
        name: &'static str,
        takes_value: bool,
        value: &str,
    ) -> Result<(), String> {
        let is_set = if takes_value {
            !value.is_empty()
        } else {
            boolean(value)?
        };
        match rule.treatment {
            Treatment::Implemented(apply) => return apply(self, value),
            Treatment::Refused if is_set => {
                return Err(format!(
                    "not supported, as {}; remove the flag",
                    rule.explanation
                ));
            }
            _ if self.ignored_flags.contains(&name) => {}
            _ => self.ignored_flags.push(name),
        }
        Ok(())
    }

    pub fn address(&self) -> Option<Address> {
        (self.listen_ip.is_some() || self.port.is_some()).then(|| {
            let host = self.listen_ip.as_deref().unwrap_or_default();
            Address::new(host, self.port.unwrap_or(DEFAULT_PORT))
        })
    }

    /// Sets the collectors that stand for cAdvisor's groups, and leaves the others.
    pub fn switch_collectors(&self, mut collectors: Collectors) -> Collectors {
        let (listed, listed_are_on) = match &self.disabled_groups {
            _ if !self.enabled_groups.is_empty() => (&self.enabled_groups, true),
            Some(disabled) => (disabled, false),
            None => return collectors,
        };
        for group in GROUPS {
            let on = listed.iter().any(|name| name == group[0].name()) == listed_are_on;
            for &collector in *group {
                collectors.set(collector, on);
            }
        }
        // cAdvisor's `process` has the thread counts, which are too cheap to go off with it.
        if collectors.has(Collector::Process) {
            collectors.set(Collector::Pids, true);
        }
        collectors
    }

    /// The groups that `-enable_metrics` names.
    pub fn enabled_groups(&self) -> impl Iterator<Item = &'static [Collector]> {
        let is_named =
            |group: &&[Collector]| self.enabled_groups.iter().any(|it| it == group[0].name());
        GROUPS.iter().copied().filter(is_named)
    }

    /// Names what has no effect. Values are left out, since some are passwords.
    pub fn notice(&self) -> Option<String> {
        let flags = self.ignored_flags.iter().map(|name| format!("-{name}"));
        let groups = self.enabled_groups.iter().filter(|name| is_absent(name));
        let groups = groups.map(|name| format!("-enable_metrics={name}"));
        let ignored: Vec<_> = flags.chain(groups).collect();
        (!ignored.is_empty()).then(|| {
            format!(
                "these cAdvisor flags have no effect here: {}",
                ignored.join(" ")
            )
        })
    }
}

fn set<T>(field: &mut T, value: T) -> Result<(), String> {
    *field = value;
    Ok(())
}

fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(format!("expected true or false, found {text:?}")),
    }
}

fn list(text: &str) -> Vec<String> {
    let items = text.split(',').map(str::trim);
    items
        .filter(|item| !item.is_empty())
        .map(Into::into)
        .collect()
}

fn path_prefix(text: &str) -> Result<String, String> {
    match text.trim_end_matches('/') {
        "" => Ok(String::new()),
        prefix => url_path(prefix),
    }
}

fn is_absent(group: &str) -> bool {
    ABSENT_GROUPS.split(' ').any(|absent| absent == group)
}

fn groups(text: &str) -> Result<Vec<String>, String> {
    let known: Vec<_> = GROUPS.iter().map(|group| group[0].name()).collect();
    let names = list(text);
    let is_unknown = |name: &&String| !known.contains(&name.as_str()) && !is_absent(name);
    match names.iter().find(is_unknown) {
        Some(name) => Err(format!(
            "no group is called {name:?}; there are {}",
            known.join(", ")
        )),
        None => Ok(names),
    }
}
