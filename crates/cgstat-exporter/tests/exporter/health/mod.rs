//! `container_health_state`, and the client of Docker's API behind `--docker.host`.

mod daemon;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use daemon::{Daemon, refusal};
use serde_json::json;

use crate::support::{Exporter, OBEY_PERMISSIONS, Rootfs, Scrape, command, eventually, failure};

const HEALTHY: &str = "Up 2 minutes (healthy)";
const UNHEALTHY: &str = "Up 2 minutes (unhealthy)";
const STARTING: &str = "Up 1 second (health: starting)";
const PAUSED: &str = "Up 2 minutes (Paused)";
const UP: &str = "Up 2 minutes";
const LIST: &str = "/containers/json";

fn id(number: u32) -> String {
    format!("{number:064x}")
}

/// Has running containers that are numbered from 1. As in Docker's own files, the result of each
/// check is stale.
fn host(have_checks: &[bool]) -> Rootfs {
    let host = Rootfs::new();
    for (number, &has_check) in (1..).zip(have_checks) {
        host.cgroup(&format!("/system.slice/docker-{}.scope", id(number)));
        let check = has_check.then(|| json!({"Test": ["CMD", "true"]}));
        let record = json!({
            "Name": format!("/{number}"),
            "Config": {"Image": "shop:1", "Healthcheck": check},
            "State": {"Running": true, "Health": {"Status": "starting"}},
        });
        let path = format!("/var/lib/docker/containers/{}/config.v2.json", id(number));
        host.write(&path, record.to_string());
    }
    host
}

fn socket(host: &Rootfs) -> PathBuf {
    host.path("api.sock")
}

/// Each container's name and health, as in `1=0 2=-1`.
fn health(scrape: &Scrape) -> String {
    let samples = scrape.select("container_health_state", &[]).into_iter();
    let mut all = Vec::from_iter(samples.map(|it| format!("{}={}", it.label("name"), it.value)));
    all.sort();
    all.join(" ")
}

fn wait_for(exporter: &Exporter, expected: &str) {
    eventually(&format!("health is {expected:?}"), || {
        health(&exporter.scrape()) == expected
    });
}

/// A host with one healthy container, which the exporter has seen as such.
fn followed() -> (Rootfs, Daemon, Exporter) {
    let host = host(&[true]);
    let daemon = Daemon::on_socket(&socket(&host), &[(1, HEALTHY)]);
    let exporter = host.start(&[&daemon.flag]);
    wait_for(&exporter, "1=1");
    (host, daemon, exporter)
}

#[test]
fn health_has_cadvisors_values_and_the_labels_of_the_cgroup() {
    let host = host(&[true, true, true, false, true, false, true]);
    let listed = Vec::from_iter((1..).zip([HEALTHY, UNHEALTHY, STARTING, UP, PAUSED, PAUSED]));
    for daemon in [
        Daemon::on_socket(&socket(&host), &listed),
        Daemon::on_loopback(&listed),
    ] {
        let scrape = host.once(&[&daemon.flag]);
        assert_eq!(health(&scrape), "1=1 2=0 3=0 4=-1 5=0 6=-1");
        let labels = |family| &scrape.select(family, &[("name", "1")])[0].labels;
        assert_eq!(
            labels("container_health_state"),
            labels("container_last_seen")
        );
        assert_eq!(daemon.state().requests, ["GET /containers/json"]);
    }
}

#[test]
fn events_keep_health_current_and_scrapes_ask_nothing() {
    let host = host(&[true, false]);
    let daemon = Daemon::on_loopback(&[(1, STARTING), (2, UP)]);
    let exporter = host.start(&[&daemon.flag]);
    wait_for(&exporter, "1=0 2=-1");
    for (action, status, expected) in [
        ("health_status: healthy", HEALTHY, "1=1 2=-1"),
        ("health_status: unhealthy", UNHEALTHY, "1=0 2=-1"),
        ("health_status: healthy", HEALTHY, "1=1 2=-1"),
        // Docker tells of a pause before its list shows it.
        ("pause", HEALTHY, "1=0 2=-1"),
        ("die", "Exited (0) 1 second ago", "2=-1"),
    ] {
        daemon.event(2, "pause", PAUSED);
        daemon.event(1, action, status);
        wait_for(&exporter, expected);
    }
    assert_eq!(daemon.asked(LIST), 1);
    for (action, status, expected) in [
        ("start", STARTING, "1=0 2=-1"),
        ("unpause", HEALTHY, "1=1 2=-1"),
        ("restart", STARTING, "1=0 2=-1"),
        ("start", HEALTHY, "1=1 2=-1"),
    ] {
        daemon.event(1, action, status);
        wait_for(&exporter, expected);
    }
    let requests = daemon.state().requests.clone();
    assert!(requests[0].starts_with(r#"GET /events?filters={"type":["container"],"event":["#));
    assert_eq!(requests[1], "GET /containers/json");
    let one = format!(r#"GET {LIST}?filters={{"id":["{}"]}}"#, id(1));
    let is_expected = |it: &String| *it == one || it == "GET /_ping";
    assert!(requests[2..].iter().all(is_expected), "{requests:?}");
    assert_eq!(exporter.missing("health"), [""; 0]);
}

#[test]
fn a_storm_of_starts_costs_few_lists() {
    let (_host, daemon, exporter) = followed();
    let start = |number| json!({"status": "start", "id": id(number)}).to_string() + "\n";
    daemon.state().listed.insert(1, UP);
    daemon.stream(&(1..=300).rev().map(start).collect::<String>());
    wait_for(&exporter, "1=-1");
    assert!(daemon.asked(LIST) < 30, "{:?}", daemon.state().requests);
}

#[test]
fn an_unreadable_event_is_made_up_for_by_a_list() {
    let (_host, daemon, exporter) = followed();
    for (garbage, status, expected) in [
        ("{\"Action\": 7\n".into(), UNHEALTHY, "1=0"),
        ("x".repeat(300 << 10), HEALTHY, "1=1"),
    ] {
        daemon.state().listed.insert(1, status);
        daemon.stream(&garbage);
        wait_for(&exporter, expected);
    }
    assert_eq!(daemon.asked("/events"), 1);
}

#[test]
fn a_stream_that_a_proxy_drops_is_renewed_without_a_gap() {
    let (_host, daemon, exporter) = followed();
    daemon.state().listed.insert(1, UNHEALTHY);
    daemon.drop_subscribers();
    eventually("the change is seen", || {
        let health = health(&exporter.scrape());
        assert_ne!(health, "");
        health == "1=0"
    });
    daemon.event(1, "health_status: healthy", HEALTHY);
    wait_for(&exporter, "1=1");
    assert!(!exporter.log().contains("health is left out"));
}

#[test]
fn health_is_absent_while_docker_hangs() {
    let (_host, daemon, exporter) = followed();
    daemon.state().is_silent = true;
    exporter.wait_for_log("does not answer in time");
    assert_eq!(health(&exporter.scrape()), "");
    assert_eq!(exporter.missing("health").len(), 1);
    daemon.state().listed.insert(1, UNHEALTHY);
    daemon.state().is_silent = false;
    wait_for(&exporter, "1=0");
    assert_eq!(exporter.missing("health"), [""; 0]);
}

#[test]
fn health_is_absent_while_docker_is_away_which_is_said_once() {
    let (host, daemon, exporter) = followed();
    drop(daemon);
    exporter.wait_for_log("cannot be reached");
    assert_eq!(health(&exporter.scrape()), "");

    // The outage goes on in another form.
    fs::remove_file(socket(&host)).unwrap();
    let daemon = Daemon::on_socket(&host.path("next.sock"), &[(1, UNHEALTHY)]);
    let unavailable = refusal("503 Service Unavailable");
    daemon.state().responses.insert("/events", unavailable);
    fs::rename(host.path("next.sock"), socket(&host)).unwrap();
    eventually("it tries again", || daemon.asked("/events") > 0);
    daemon.state().responses.clear();
    wait_for(&exporter, "1=0");
    assert_eq!(exporter.missing("health"), [""; 0]);
    assert_eq!(exporter.log().matches("health is left out").count(), 1);
}

#[test]
fn neither_start_nor_scrape_waits_for_a_silent_docker() {
    let (host, daemon) = (host(&[true]), Daemon::on_loopback(&[(1, HEALTHY)]));
    daemon.state().is_silent = true;
    let exporter = host.start(&[&daemon.flag]);
    assert_eq!(health(&exporter.scrape()), "");
    // One that waited would have met the deadline first.
    let scraped = exporter.log().find("series read in");
    exporter.wait_for_log("does not answer in time");
    assert!(scraped < exporter.log().find("does not answer in time"));
    assert_eq!(daemon.asked(LIST), 0);
}

#[test]
fn a_single_scrape_gives_up_on_a_silent_docker() {
    let (host, daemon) = (host(&[true]), Daemon::on_loopback(&[(1, HEALTHY)]));
    daemon.state().is_silent = true;
    let (scrape, log) = host.once_with_log(&[&daemon.flag]);
    assert_eq!((health(&scrape).as_str(), scrape.ids().len()), ("", 3));
    assert!(log.contains("does not answer in time"), "{log}");
}

#[test]
fn each_unusable_answer_is_explained_and_not_quoted() {
    let (host, daemon) = (host(&[true]), Daemon::on_loopback(&[]));
    let ok = |body: &str| format!("HTTP/1.0 200 OK\r\n\r\n{body}");
    let cut_off = format!(r#"[{{"Id":"{}","Status":"{HEALTHY}"}},"#, id(1));
    for (response, cause) in [
        (refusal("403 Forbidden"), "CONTAINERS=1"),
        (refusal("503 Service Unavailable"), "restart Docker"),
        (refusal("301 Moved\r\nLocation: /secret"), "301"),
        ("secret\r\n\r\n".into(), "not answer as Docker does"),
        (ok("<html>secret"), "not answer as Docker does"),
        (ok(&cut_off), "not answer as Docker does"),
        (String::new(), "cannot be reached"),
    ] {
        daemon.state().responses.insert(LIST, response);
        let (scrape, log) = host.once_with_log(&[&daemon.flag]);
        assert_eq!(health(&scrape), "");
        assert!(log.contains(cause) && !log.contains("secret"), "{log}");
    }
    assert_eq!(daemon.asked("/"), daemon.asked(LIST));
}

#[test]
fn a_proxy_that_refuses_pings_is_enough_but_one_that_refuses_lists_is_not() {
    let (_host, daemon, exporter) = followed();
    let forbid = |path| {
        daemon
            .state()
            .responses
            .insert(path, refusal("403 Forbidden"))
    };
    forbid("/_ping");
    eventually("a list stands in", || {
        daemon.asked("/containers/json?limit=1") > 0
    });
    assert_eq!(health(&exporter.scrape()), "1=1");
    forbid(LIST);
    exporter.wait_for_log("answers GET /containers/json with 403 Forbidden");
    assert_eq!(health(&exporter.scrape()), "");
}

#[test]
fn a_socket_that_is_closed_to_the_exporter_names_the_group() {
    let host = host(&[true]);
    let daemon = Daemon::on_socket(&socket(&host), &[(1, HEALTHY)]);
    let chmod = |mode| fs::set_permissions(socket(&host), fs::Permissions::from_mode(mode));
    chmod(0o000).unwrap();
    let exporter = Exporter::start_after(OBEY_PERMISSIONS, &[&host.flag(), &daemon.flag]);
    exporter.wait_for_log("SupplementaryGroups=docker");
    chmod(0o600).unwrap();
    wait_for(&exporter, "1=1");
}

#[test]
fn nothing_but_the_flag_and_the_collector_together_open_a_connection() {
    let host = host(&[true, false]);
    fs::create_dir_all(host.path("/var/run")).unwrap();
    let daemon = Daemon::on_socket(&host.path("/var/run/docker.sock"), &[(1, HEALTHY)]);
    let url = daemon.flag.split_once('=').unwrap().1;
    let cadvisors = format!("-docker={url}");
    for flags in [
        [&cadvisors, "--collector.health"],
        [&daemon.flag, "--no-collector.health"],
    ] {
        let mut once = command(&[&host.flag(), "--once"]);
        let output = once.args(flags).env("DOCKER_HOST", url).output().unwrap();
        assert_eq!(
            health(&Scrape::parse(str::from_utf8(&output.stdout).unwrap())),
            ""
        );
        let exporter = host.start(&flags);
        assert_eq!(health(&exporter.scrape()), "");
    }
    // Connections are served in turn, so none can be waiting after this one.
    assert_eq!(health(&host.once(&[&daemon.flag])), "1=1");
    assert_eq!(daemon.state().requests.len(), 1);
}

#[test]
fn the_flag_is_asked_for_only_while_a_container_with_a_check_runs() {
    let host = host(&[true, false]);
    let exporter = host.start(&[]);
    let [cause] = &exporter.missing("health")[..] else {
        panic!("expected one cause");
    };
    assert!(cause.contains("--docker.host") && cause.contains("--no-collector.health"));
    assert_eq!(exporter.log().matches("--docker.host").count(), 1);
    assert_eq!(
        host.start(&["--no-collector.health"]).missing("health"),
        [""; 0]
    );
    let path = format!("/var/lib/docker/containers/{}/config.v2.json", id(1));
    let record = fs::read_to_string(host.path(&path)).unwrap();
    host.write(
        &path,
        record.replace("\"Running\":true", "\"Running\":false"),
    );
    assert_eq!(exporter.missing("health"), [""; 0]);
}

#[test]
fn a_bad_address_is_refused_with_the_cause() {
    let (code, log) = failure(&["--docker.host=unix://api.sock"]);
    assert!(
        code == 2 && log.contains("--docker.host") && log.contains("absolute"),
        "{log}"
    );
}
