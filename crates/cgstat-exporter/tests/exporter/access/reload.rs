//! Changes to the files while the exporter runs.

use nix::sys::signal::Signal;

use super::{CLIENT_CERTIFICATES, NO_RESPONSE, Site, TLS, head, trusting, users};
use crate::support::eventually;

#[test]
#[cfg_attr(not(feature = "tls"), ignore = "needs the feature")]
fn a_renewed_certificate_is_picked_up_and_a_broken_one_is_not() {
    let site = Site::new();
    let exporter = site.start(TLS);
    site.issue("next-ca", &[("next", "127.0.0.1")]);
    let statuses = || ["", "--cacert next-ca.crt"].map(|it| site.curl(&exporter, it));

    site.write("server.crt", &site.read("next.crt"));
    assert_eq!(statuses(), [200, NO_RESPONSE]);
    exporter.wait_for_log("not a usable pair");
    site.write("server.key", &site.read("next.key"));
    assert_eq!(statuses(), [NO_RESPONSE, 200]);

    site.write("web.yml", "{}");
    assert_eq!(exporter.get("/metrics").status, 400);
    exporter.wait_for_log("needs a restart");
}

#[test]
#[cfg_attr(not(feature = "tls"), ignore = "needs the feature")]
fn a_file_that_has_lost_its_allowed_names_is_not_taken_up() {
    let site = Site::new();
    let unnamed = format!("{TLS}{CLIENT_CERTIFICATES}");
    let exporter = site.start(&format!("{unnamed}  client_allowed_sans: [a.test]\n"));
    site.write("web.yml", &unnamed);
    let status = site.curl(&exporter, "--cert wild.crt --key wild.key");
    assert_eq!(status, NO_RESPONSE);
    exporter.wait_for_log("needs a restart");
}

#[test]
fn sighup_rereads_the_file_and_a_faulty_one_shows_as_degraded() {
    let site = Site::new();
    let exporter = site.start("{}");
    let reason = [("reason", "web_config")];
    let degraded = || exporter.scrape().value("cgstat_exporter_degraded", &reason);
    let logs = |text: &str, times| {
        eventually(text, || exporter.log().matches(text).count() == times);
    };
    exporter.signal(Signal::SIGHUP);
    logs("reloaded", 1);
    assert_eq!(degraded(), Some(0.0));

    site.write("web.yml", "tls_config: {}");
    for times in [1, 2] {
        exporter.signal(Signal::SIGHUP);
        logs("cannot reload", times);
    }
    assert_eq!(degraded(), Some(1.0));

    site.write("web.yml", "{}");
    assert_eq!(degraded(), Some(0.0));
    logs("recovered (web_config)", 1);
    logs("degraded (web_config)", 1);
    logs("cannot reload", 2);
}

#[test]
#[cfg_attr(not(feature = "tls"), ignore = "needs the feature")]
fn no_reload_opens_the_port() {
    let site = Site::new();
    let exporter = site.start(&users("a", 4));
    for config in [
        "",
        "# to do\n",
        "basic_auth_users:\n",
        "basic_auth_users: {}",
        TLS,
    ] {
        site.write("web.yml", config);
        exporter.signal(Signal::SIGHUP);
        assert_eq!(exporter.get("/metrics").status, 401, "{config}");
    }
    exporter.wait_for_log("giving up passwords needs a restart");

    site.issue("other-ca", &[("stranger", "a.test")]);
    let exporter = site.start(&trusting("ca"));
    let weaker = |kind| trusting("ca").replace("RequireAndVerifyClientCert", kind);
    let kinds = [
        "RequireAnyClientCert",
        "VerifyClientCertIfGiven",
        "RequestClientCert",
    ];
    for config in kinds
        .map(weaker)
        .into_iter()
        .chain([trusting("ca").replace("  client_ca_file: ca.crt\n", "")])
        .chain([TLS.into(), "tls_server_config:".into()])
    {
        site.write("web.yml", &config);
        let admitted = ["good", "stranger", "none"].map(|it| site.admits(&exporter, it));
        assert_eq!(admitted, [true, false, false], "{config}");
    }
}

#[test]
#[cfg_attr(not(feature = "tls"), ignore = "needs the feature")]
fn more_protection_applies_at_once_and_to_open_connections() {
    let site = Site::new();
    let exporter = site.start("# to do\n");
    let mut early = exporter.connect();
    early.scrape();
    site.write("web.yml", TLS);
    assert_eq!(early.request("GET", "/metrics", &[]).status, 400);

    let mut early = site.connect(&exporter, &rustls::version::TLS13, None);
    assert_eq!(head(&mut early), Some(200));
    site.write("web.yml", &trusting("ca"));
    assert_eq!([head(&mut early), head(&mut early)], [Some(503), None]);
    assert_eq!(
        ["good", "none"].map(|it| site.admits(&exporter, it)),
        [true, false]
    );
}
