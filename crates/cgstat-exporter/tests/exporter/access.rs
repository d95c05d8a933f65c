//! `--web.config.file`, with curl as the client.

use std::fs;
use std::process::Command;

use base64::Engine;
use nix::sys::signal::Signal;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::{Exporter, REFUSED, Scrape, Tree, command, eventually, failure};

const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
const CLIENT_CERTIFICATES: &str =
    "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n";
/// What curl reports when no response came.
const NO_RESPONSE: u16 = 0;

/// A folder with an authority, `ca.crt`, and its certificate for the server.
struct Site {
    folder: TempDir,
    tree: Tree,
}

impl Site {
    fn new() -> Self {
        let site = Self {
            folder: TempDir::new().unwrap(),
            tree: Tree::small(),
        };
        site.issue(
            "ca",
            &[
                ("server", "127.0.0.1"),
                ("good", "a.test"),
                ("wild", "*.test"),
            ],
        );
        site
    }

    /// Makes an authority, and for each holder a key and a certificate with one name.
    fn issue(&self, authority: &str, holders: &[(&str, &str)]) {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters
            .distinguished_name
            .push(DnType::CommonName, authority);
        let issuer =
            CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        self.write(&format!("{authority}.crt"), &issuer.pem());
        for (holder, name) in holders {
            let key = KeyPair::generate().unwrap();
            let parameters = CertificateParams::new([name.to_string()]).unwrap();
            let certificate = parameters.signed_by(&key, &issuer).unwrap();
            self.write(&format!("{holder}.crt"), &certificate.pem());
            self.write(&format!("{holder}.key"), &key.serialize_pem());
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// Replaces a file in one step, as certificate managers do.
    fn write(&self, name: &str, text: &str) {
        let staged = self.folder.path().join("staged");
        fs::write(&staged, text).unwrap();
        fs::rename(staged, self.folder.path().join(name)).unwrap();
    }

    fn flag(&self, config: &str) -> String {
        self.write("web.yml", config);
        format!("--web.config.file={}/web.yml", self.folder.path().display())
    }

    fn start(&self, config: &str) -> Exporter {
        Exporter::start(&[&self.flag(config), &self.tree.flag()])
    }

    /// The status of a scrape over HTTPS that trusts `ca.crt`.
    fn curl(&self, exporter: &Exporter, options: &str) -> u16 {
        let output = Command::new("curl")
            .args("-q -s --noproxy * --cacert ca.crt -o body -w %{http_code}".split(' '))
            .args(options.split_whitespace())
            .arg(format!("https://{}/metrics", exporter.address()))
            .current_dir(&self.folder)
            .output()
            .expect("these tests need curl");
        let status = str::from_utf8(&output.stdout).unwrap().parse().unwrap();
        assert!(status != 200 || self.read("body").contains("id=\"/app\""));
        status
    }
}

fn users(password: &str, cost: u32) -> String {
    format!(
        "basic_auth_users:\n  ann: {}\n",
        bcrypt::hash(password, cost).unwrap()
    )
}

fn authorization(credentials: &str) -> String {
    let encoded = base64::engine::general_purpose::STANDARD.encode(credentials);
    format!("Authorization: Basic {encoded}")
}

fn status_as(exporter: &Exporter, credentials: &str) -> u16 {
    exporter
        .connect()
        .request("GET", "/metrics", &[&authorization(credentials)])
        .status
}

#[test]
fn tls_never_falls_back_to_clear_text() {
    let site = Site::new();
    let exporter = site.start(TLS);
    assert_eq!(
        ["--tlsv1.3", "--tls-max 1.2"].map(|it| site.curl(&exporter, it)),
        [200; 2]
    );
    for path in ["/metrics", "/", "/healthz"] {
        let response = exporter.get(path);
        assert_eq!(
            (response.status, &*response.text()),
            (400, "this port speaks HTTPS only\n")
        );
    }
}

#[test]
fn versions_ciphers_and_curves_can_be_narrowed() {
    let site = Site::new();
    for (setting, allowed, refused) in [
        ("min_version: TLS13", "--tlsv1.3", "--tls-max 1.2"),
        ("max_version: TLS12", "--tls-max 1.2", "--tlsv1.3"),
        (
            "curve_preferences: [CurveP384]",
            "--curves P-384",
            "--curves X25519",
        ),
        (
            "cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, TLS_AES_128_GCM_SHA256]",
            "--tls-max 1.2 --ciphers ECDHE-ECDSA-AES256-GCM-SHA384",
            "--tls-max 1.2 --ciphers ECDHE-ECDSA-AES128-GCM-SHA256",
        ),
    ] {
        let exporter = site.start(&format!("{TLS}  {setting}\n"));
        let statuses = [allowed, refused].map(|options| site.curl(&exporter, options));
        assert_eq!(statuses, [200, NO_RESPONSE], "{setting}");
    }
}

#[test]
fn client_certificates_are_verified() {
    let site = Site::new();
    site.issue("other-ca", &[("stranger", "a.test")]);
    let optional =
        CLIENT_CERTIFICATES.replace("RequireAndVerifyClientCert", "VerifyClientCertIfGiven");
    let named = format!("{CLIENT_CERTIFICATES}  client_allowed_sans: [a.test]\n");
    for (settings, admitted) in [
        (CLIENT_CERTIFICATES, &["good", "wild"][..]),
        (&optional, &["good", "wild", "none"]),
        (&named, &["good"]),
    ] {
        let exporter = site.start(&format!("{TLS}{settings}"));
        for client in ["good", "wild", "stranger", "none"] {
            let options = match client {
                "none" => String::new(),
                _ => format!("--cert {client}.crt --key {client}.key"),
            };
            let expected = if admitted.contains(&client) {
                200
            } else {
                NO_RESPONSE
            };
            assert_eq!(
                site.curl(&exporter, &options),
                expected,
                "{client}: {settings}"
            );
        }
    }
}

#[test]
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
fn text_that_is_not_utf8_is_found() {
    let site = Site::new();
    let flag = site.flag("");
    fs::write(site.folder.path().join("web.yml"), b"{}\n# caf\xe9\n").unwrap();
    let (_, line) = failure(&[&flag, "--web.listen-address=127.0.0.1:0"]);
    assert!(line.contains("line 2 is not UTF-8"), "{line}");
}

#[test]
fn passwords_guard_all_but_the_health_check() {
    let site = Site::new();
    let exporter = site.start(&users("pa:ss", 4));
    for path in ["/metrics", "/", "/nowhere"] {
        let response = exporter.get(path);
        assert_eq!(response.status, 401);
        assert_eq!(
            response.header("www-authenticate"),
            Some("Basic realm=\"cgstat\"")
        );
    }
    assert_eq!(exporter.get("/healthz").status, 200);
    let attempts = [
        "ann:pa:ss",
        "ann:pa:ss",
        "ann:pa",
        "ann:",
        "bob:pa:ss",
        "ann",
    ];
    let status = |credentials| status_as(&exporter, credentials);
    assert_eq!(attempts.map(status), [200, 200, 401, 401, 401, 401]);

    site.write("web.yml", &users("new", 4));
    assert_eq!(["ann:pa:ss", "ann:new"].map(status), [401, 200]);
    site.write("web.yml", "{}");
    assert_eq!(exporter.get("/metrics").status, 401);
    assert!(!exporter.log().contains("pa:ss"));
}

#[test]
fn wrong_passwords_are_shed_while_a_known_one_gets_through() {
    let site = Site::new();
    // Checking one of bob's passwords takes hours, so the queue stays as the guesses leave it.
    let slow_hash = bcrypt::hash("x", 4).unwrap().replace("$04$", "$28$");
    let exporter = site.start(&format!("{}  bob: {slow_hash}\n", users("right", 4)));
    let ask = |credentials: &str| {
        let mut client = exporter.connect();
        client.send(&format!(
            "GET /metrics HTTP/1.0\r\n{}\r\n\r\n",
            authorization(credentials)
        ));
        client
    };
    let together: Vec<_> = (0..20).map(|_| ask("ann:right")).collect();
    for mut client in together {
        assert_eq!(client.receive(true).status, 200);
    }

    let _guesses: Vec<_> = (0..20).map(|guess| ask(&format!("bob:{guess}"))).collect();
    exporter.wait_for_log("too many passwords");
    let shed = |scrape: Scrape| scrape.value(REFUSED, &[("reason", "password")]).unwrap();
    // Four guesses from one address may wait.
    eventually("all other guesses are shed", || {
        shed(Scrape::parse(&ask("ann:right").receive(true).text())) == 16.0
    });
}

#[test]
fn the_health_check_needs_no_credentials() {
    let site = Site::new();
    for config in [
        users("a", 4),
        format!("{TLS}{CLIENT_CERTIFICATES}{}", users("a", 4)),
    ] {
        let exporter = site.start(&config);
        let address = format!("--web.listen-address={}", exporter.address());
        assert!(
            command(&["--healthcheck", &address])
                .status()
                .unwrap()
                .success()
        );
    }
}

#[test]
fn the_file_reads_the_same_however_it_was_saved() {
    let site = Site::new();
    let hash = bcrypt::hash("a", 4).unwrap();
    let plain = format!("{TLS}basic_auth_users:\n  123: {hash}\n");
    let quoted = format!(
        "---\n# note\n\"tls_server_config\": {{cert_file: 'server.crt', key_file: \"server.key\",\n\
         \x20 cipher_suites: , prefer_server_cipher_suites: 'false'}}\n\
         http_server_config: {{http2: \"false\", headers: }}\n\
         basic_auth_users:\n    '123': \"{hash}\" # note"
    );
    let inline = |key, name| format!("{key}: |\n    {}", site.read(name).replace('\n', "\n    "));
    let inline = plain
        .replace("cert_file: server.crt", &inline("cert", "server.crt"))
        .replace("key_file: server.key", &inline("key", "server.key"));
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for name in ["server.crt", "server.key"] {
        site.write(name, &as_on_windows(&site.read(name)));
    }
    for config in [as_on_windows(&plain), as_on_windows(&inline), quoted] {
        let exporter = site.start(&config);
        assert_eq!(
            ["", "-u 123:a"].map(|it| site.curl(&exporter, it)),
            [401, 200],
            "{config}"
        );
    }
}

#[test]
fn configured_headers_are_sent() {
    let site = Site::new();
    let config = "http_server_config:\n  http2: false\n  headers:\n    X-Frame-Options: deny\n";
    assert_eq!(
        site.start(config).get("/").header("x-frame-options"),
        Some("deny")
    );
}

#[test]
fn a_faulty_file_stops_start_up_and_is_named() {
    let site = Site::new();
    let tls = |setting| format!("{TLS}  {setting}\n");
    for (config, named) in [
        (String::new(), "is empty"),
        ("# to do\n".into(), "is empty"),
        ("basic_auth_users:\n  ann:".into(), "ann has no bcrypt hash"),
        ("tls_config: {}".into(), "tls_config"),
        ("rate_limit: {interval: 1s}".into(), "rate_limit"),
        ("tls_server_config:\n".into(), "cert_file"),
        ("basic_auth_users:\n".into(), "basic_auth_users"),
        (
            "basic_auth_users: {ann: hunter2}".into(),
            "ann has no bcrypt hash",
        ),
        ("basic_auth_users: {ann: hunter2".into(), "line 1"),
        ("basic_auth_users: hunter2".into(), "line 1"),
        ("basic_auth_users: {ann:hunter2}".into(), "a space after"),
        ("basic_auth_users:\n  ann:hunter2".into(), "line 2"),
        (
            TLS.replace("server.key", "|\n    -----BEGIN\n    hunter2"),
            "takes a path",
        ),
        (
            tls("max_version: TLS12\n  cipher_suites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]"),
            "kind of key",
        ),
        (
            "http_server_config: {http2: 'true'}".into(),
            "only HTTP/1.1",
        ),
        ("http_server_config: {http2: maybe}".into(), "true or false"),
        (
            "basic_auth_users:\n  ann:\u{a0}hunter2".into(),
            "line 2 has a no-break space",
        ),
        (
            "http_server_config:\n  headers:\n    X-Frame-Options:\n".into(),
            "null is not allowed",
        ),
        ("http_server_config: {http2: true}".into(), "http2"),
        (
            "http_server_config: {headers: {Server: a}}".into(),
            "Server",
        ),
        (format!("{TLS}{TLS}"), "tls_server_config"),
        (format!("{{}}\n---\n{TLS}"), "document"),
        (TLS.replace("server.key", "missing.key"), "missing.key"),
        (TLS.replace("server.key", "good.key"), "not a usable pair"),
        (TLS.replace("server.key", "server.crt"), "key_file"),
        (TLS.replace("server.crt", "server.key"), "cert_file"),
        (tls("certfile: a"), "certfile"),
        (tls("key: hunter2"), "not both"),
        (tls("client_ca_file: ca.crt"), "client_auth_type"),
        (
            tls("client_auth_type: RequireAndVerifyClientCert"),
            "client_ca_file",
        ),
        (
            tls("client_auth_type: RequireAnyClientCert"),
            "RequireAnyClientCert",
        ),
        (tls("client_allowed_sans: [a.test]"), "client_allowed_sans"),
        (tls("max_version: TLS11"), "max_version"),
        (tls("cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]"), "RC4"),
        (tls("curve_preferences: [CurveP521]"), "CurveP521"),
    ] {
        let (code, line) = failure(&[&site.flag(&config), "--web.listen-address=127.0.0.1:0"]);
        assert!(
            code == 1 && line.contains("web.yml") && line.contains(named),
            "{config}: {line}"
        );
        assert!(!line.contains("hunter2"), "{line}");
    }
}
