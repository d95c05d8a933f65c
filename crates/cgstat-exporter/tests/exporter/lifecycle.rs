//! Starting, stopping, and the modes that do not serve.

use std::io::{self, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;

use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, waitpid};

use crate::support::{BINARY, Client, Exporter, Tree, command, eventually, failure, once};

fn stdout(arguments: &[&str]) -> String {
    let output = command(arguments).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn once_prints_a_scrape() {
    let scrape = once(&[&Tree::small().flag()]);
    assert_eq!(
        scrape.value("container_memory_usage_bytes", &[("id", "/app")]),
        Some(4096.0)
    );
    assert!(
        scrape
            .text
            .contains("# TYPE cgstat_exporter_build_info gauge")
    );
}

#[test]
fn signals_exit_0_despite_open_connections() {
    let tree = Tree::small();
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut exporter = Exporter::start(&[&tree.flag()]);
        let _silent = exporter.connect();
        assert_eq!(exporter.stop(signal).code(), Some(0));
    }
}

#[test]
fn sighup_without_a_web_configuration_is_logged_and_ends_nothing() {
    let tree = Tree::small();
    let mut exporter = Exporter::start(&[&tree.flag()]);
    exporter.signal(Signal::SIGHUP);
    exporter.wait_for_log("no --web.config.file to reload");
    assert!(exporter.scrape().ids().contains("/app"));
    assert_eq!(exporter.stop(Signal::SIGTERM).code(), Some(0));
    assert!(exporter.log().ends_with("stopping on SIGTERM\n"));
}

#[test]
fn sighup_from_before_start_up_ends_nothing() {
    let tree = Tree::small();
    // The signal is pending when the exporter starts, and comes as soon as it is let in.
    let script = "kill -HUP $$ && exec \"$@\" --web.listen-address=127.0.0.1:0";
    let shell = ["--block-signal=HUP", "bash", "-c", script, "bash", BINARY];
    let exporter = Exporter::spawn(Command::new("env").args(shell).arg(tree.flag()));
    exporter.wait_for_log("no --web.config.file to reload");
    assert!(exporter.scrape().ids().contains("/app"));
}

#[test]
fn sigterm_exits_0_while_a_collection_hangs() {
    let tree = Tree::small();
    let mut exporter = Exporter::start(&[&tree.flag()]);
    // No ordinary file can make a read hang.
    let collector = match exporter.stop_thread("collector") {
        Ok(thread) => thread,
        Err(error) => {
            // Not `eprintln`, whose output the test runner hides.
            writeln!(
                io::stderr(),
                "SKIPPED the test of a hung collection: ptrace: {error}"
            )
            .unwrap();
            return;
        }
    };
    let reaper = thread::spawn(move || waitpid(collector, Some(WaitPidFlag::__WALL)));

    let mut patient = exporter.connect();
    patient.send("GET /metrics HTTP/1.0\r\n\r\n");
    let hurry = "X-Prometheus-Scrape-Timeout-Seconds: 0.1";
    assert_eq!(
        exporter
            .connect()
            .request("GET", "/metrics", &[hurry])
            .status,
        503
    );
    assert_eq!(exporter.stop(Signal::SIGTERM).code(), Some(0));
    reaper.join().unwrap().unwrap();
}

#[test]
fn errors_are_one_line_that_says_what_to_do() {
    let tree = Tree::small();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("--web.listen-address={}", taken.local_addr().unwrap());
    let empty = tempfile::tempdir().unwrap();
    let empty = format!("--path.cgroupfs={}", empty.path().display());
    let free = "--web.listen-address=127.0.0.1:0";
    for (arguments, expected_code, expected_text) in [
        (
            &[&tree.flag(), &*taken][..],
            1,
            "choose another with --web.listen-address",
        ),
        (&[&empty, free], 1, "--path."),
        (&[&empty, "--once"], 1, "--path."),
        (&["--web.systemd-socket"], 1, "start the socket unit"),
        (&["--once", "--colector.cpu"], 2, "--collector.cpu"),
        (
            &["--once", "--log.level=loud"],
            2,
            "debug, info, warn, error",
        ),
        (
            &["--once", "-http_auth_file", "users"],
            2,
            "--web.config.file",
        ),
    ] {
        let (code, line) = failure(arguments);
        assert!(
            code == expected_code && line.contains(expected_text),
            "{code} {line}"
        );
    }
}

#[test]
fn start_up_logs_what_was_found_as_json() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag(), "--log.format=json", "-logtostderr"]);
    exporter.wait_for_log("found 2 cgroups and 0 containers (cgroup v2)");
    exporter.wait_for_log("no effect here: -logtostderr");
    for line in exporter.log().lines() {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        assert!(
            ["time", "level", "msg"]
                .iter()
                .all(|key| record[key].is_string())
        );
    }
}

#[test]
fn listens_on_several_addresses_and_on_names() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag(), "--web.listen-address=localhost:0"]);
    let urls = || {
        exporter
            .log()
            .matches("listening on http://127.0.0.1:")
            .count()
    };
    eventually("both are logged", || urls() == 2);
    for line in exporter
        .log()
        .lines()
        .filter(|line| line.contains("listening on"))
    {
        let address = line.split('/').nth(2).unwrap().parse().unwrap();
        assert_eq!(
            Client::connect(address)
                .request("GET", "/healthz", &[])
                .status,
            200
        );
    }
}

#[test]
fn serves_on_the_socket_that_systemd_passes() {
    let tree = Tree::small();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let activate = "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$@\" 3<&0 </dev/null";
    let _exporter = Exporter::spawn(
        Command::new("sh")
            .args([
                "-c",
                activate,
                "sh",
                BINARY,
                "--web.systemd-socket",
                &tree.flag(),
            ])
            .stdin(OwnedFd::from(listener)),
    );
    assert!(Client::connect(address).scrape().ids().contains("/app"));
}

#[test]
fn healthcheck_finds_the_running_exporter() {
    // A name and an address of its own keep this test away from all other exporters.
    let name = format!("healthcheck-test-{}", std::process::id());
    let free = TcpListener::bind("127.0.0.77:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let check = || {
        command(&["--healthcheck"])
            .arg0(&name)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(check(), Some(1));

    let tree = Tree::small();
    let port = format!("-port={}", free.port());
    let flags = [
        &tree.flag(),
        "-listen_ip=127.0.0.77",
        &port,
        "-url_base_prefix=/a",
    ];
    let mut exporter = Exporter::spawn(command(&flags).arg0(&name));
    exporter.address();
    assert_eq!(check(), Some(0));

    exporter.stop(Signal::SIGTERM);
    let (code, line) = failure(&["--healthcheck", &format!("--web.listen-address={free}")]);
    assert!(code == 1 && line.contains("no answer from"), "{line}");
}

#[test]
fn describes_itself() {
    let version = concat!("cgstat-exporter ", env!("CARGO_PKG_VERSION"), "\n");
    // A second line names the features that are left out.
    let has_all = cfg!(all(
        feature = "podman-labels",
        feature = "tls",
        feature = "top"
    ));
    for printed in [stdout(&["--version"]), stdout(&["-version"])] {
        assert_eq!(
            printed.strip_prefix(version).map(str::is_empty),
            Some(has_all),
            "{printed}"
        );
    }
    let help = stdout(&["-help"]);
    assert!(help.contains("--web.listen-address") && help.contains("memory_numa"));
    assert!(!help.contains("--no-collector.cpu") && !help.contains("housekeeping"));
    for document in ["man", "bash", "zsh", "fish"] {
        let text = stdout(&["--generate", document]).replace("\\-", "-");
        assert!(text.contains("web.config.file") && text.contains("no-collector.cpu"));
    }
}
