//! What `--help` and the man page say around the flags.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;

use super::{NAME, collectors};

const DESCRIPTION: &str = "\
Exports the CPU, memory, I/O and network use of containers, systemd services, Slurm jobs and all
other cgroups to Prometheus, under cAdvisor's metric names. Without flags, it finds the host's
cgroups and container runtimes, and serves metrics at http://HOST:8080/metrics and a status page
at http://HOST:8080/. To read containers' names it needs root or CAP_DAC_READ_SEARCH.";

const CADVISOR: &str = "\
cAdvisor's flags, such as -docker_only and -port, are accepted too. Those that have no effect
here are logged at start-up, and those that ask for an unsupported feature are an error.";

/// What each example does, and its arguments.
pub const EXAMPLES: [(&str, &str); 3] = [
    (
        "Serve metrics to this machine only, on port 8081",
        "--web.listen-address 127.0.0.1:8081",
    ),
    (
        "Export only what the common cAdvisor dashboards need",
        "--metrics.preset lean",
    ),
    (
        "Print the memory metrics of the systemd services, and exit",
        "--once --cgroup.include '/system.slice/*.service' --metrics.include '*_memory_*'",
    ),
];

const LAST_MAN_SECTIONS: &str = r#".SH "EXIT STATUS"
.TP
.B 0
Success, or a shutdown on SIGTERM or SIGINT.
.TP
.B 1
A failure, such as no cgroups, an address in use or an invalid web configuration.
.TP
.B 2
A flag is unknown, malformed or not supported.
.SH SIGNALS
SIGHUP rereads the file that \fB\-\-web.config.file\fR names.
.SH FILES
.TP
.I /etc/default/cgstat\-exporter
The systemd unit takes further flags from \fBARGS=\fR in this file.
.SH "SEE ALSO"
.BR cgroups (7),
.BR systemd.resource\-control (5)
"#;

/// Adds the text of `--help` to `command`, and hides the collectors' flags behind a summary.
pub fn with_help(command: Command) -> Command {
    let hide_collectors = |flag: clap::Arg| {
        let is_collector = flag.get_help_heading() == Some(collectors::HEADING);
        flag.hide(is_collector)
    };
    let examples =
        EXAMPLES.map(|(purpose, arguments)| format!("  # {purpose}\n  {NAME} {arguments}"));
    let examples = examples.join("\n");
    command
        .mut_args(hide_collectors)
        .next_line_help(true)
        .about(format!("{DESCRIPTION}\n\nExamples:\n{examples}"))
        .after_help(format!("{}\n\n{CADVISOR}", collectors::summary()))
}

pub fn write_man_page(command: Command, out: &mut impl Write) -> io::Result<()> {
    let summary = Man::new(command.clone());
    summary.render_title(out)?;
    // A flag that is hyphenated at the end of a line cannot be copied or searched for.
    writeln!(out, ".nh\n.ad l")?;
    summary.render_name_section(out)?;

    // The default synopsis would list every flag, which fills a screen.
    let command = command
        .override_usage(format!("{NAME} [OPTIONS]"))
        .about(format!("{DESCRIPTION}\n\n{CADVISOR}"));
    let man = Man::new(command);
    man.render_synopsis_section(out)?;
    man.render_description_section(out)?;
    man.render_options_section(out)?;
    writeln!(out, ".SH EXAMPLES")?;
    for (purpose, arguments) in EXAMPLES {
        let line = format!("{NAME} {arguments}");
        let line = line.replace('-', r"\-").replace('\'', r"\(aq");
        writeln!(out, ".TP\n{purpose}:\n.B {line}")?;
    }
    out.write_all(LAST_MAN_SECTIONS.as_bytes())
}
