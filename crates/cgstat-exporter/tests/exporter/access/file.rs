//! Which files start the exporter, and which stop it.

use std::fs;

use super::{NO_RESPONSE, Site, TLS, trusting};
use crate::support::failure;

#[test]
fn text_that_is_not_utf8_is_found() {
    let site = Site::new();
    let flag = site.flag("");
    fs::write(site.folder.path().join("web.yml"), b"{}\n# caf\xe9\n").unwrap();
    let (_, line) = failure(&[&flag, "--web.listen-address=127.0.0.1:0"]);
    assert!(line.contains("line 2 is not UTF-8"), "{line}");
}

#[test]
#[cfg_attr(not(feature = "tls"), ignore = "needs the feature")]
fn the_file_reads_the_same_however_it_was_saved() {
    let site = Site::new();
    let hash = bcrypt::hash("a", 4).unwrap();
    let plain = format!("{TLS}basic_auth_users:\n  123: {hash}\n");
    let quoted = format!(
        "---\n# note\n\"tls_server_config\": {{cert_file: 'server.crt', key_file: \"server.key\",\n\
         \x20 cipher_suites: , prefer_server_cipher_suites: 'false'}}\n\
         http_server_config: {{http2: \"false\", headers: }}\n\
         basic_auth_users:\n    '123': \"{hash}\" # note\n---\n"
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
fn a_header_value_that_browsers_ignore_is_sent_with_a_warning() {
    let site = Site::new();
    let headers = "X-Frame-Options: allow, X-Content-Type-Options: ";
    let exporter = site.start(&format!("http_server_config:\n  headers: {{{headers}}}\n"));
    assert_eq!(exporter.get("/").header("x-frame-options"), Some("allow"));
    exporter.wait_for_log("ignore X-Frame-Options unless it is deny or sameorigin");
    exporter.wait_for_log("ignore X-Content-Type-Options unless it is nosniff");
}

#[test]
fn configured_headers_are_sent() {
    let site = Site::new();
    let headers = "X-Frame-Options: DENY, X-XSS-Protection: 0, Content-Security-Policy: ''";
    let exporter = site.start(&format!("http_server_config:\n  headers: {{{headers}}}\n"));
    let page = exporter.get("/");
    assert_eq!(page.header("x-frame-options"), Some("DENY"));
    assert_eq!(page.header("x-xss-protection"), Some("0"));
    // A blank value leaves the page its own policy.
    assert!(
        page.header("content-security-policy")
            .unwrap()
            .contains("default-src")
    );
}

#[test]
#[cfg_attr(not(feature = "tls"), ignore = "needs the feature")]
fn a_faulty_file_stops_start_up_and_is_named() {
    let site = Site::new();
    let block = |label| format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
    site.write(
        "damaged.pem",
        &["CERTIFICATE", "PRIVATE KEY"].map(block).concat(),
    );
    let tls = |setting| format!("{TLS}  {setting}\n");
    for (config, named) in [
        ("basic_auth_users:\n  ann:".into(), "ann has no bcrypt hash"),
        ("basic_auth_users: []".into(), "`key: value`"),
        (tls("client_allowed_sans: a.test"), "a list, such as"),
        ("tls_config: {}".into(), "tls_config"),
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
        ("http_server_config: {http2: maybe}".into(), "true or false"),
        (
            "basic_auth_users:\n  ann:\u{a0}hunter2".into(),
            "line 2 has a no-break space",
        ),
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
        (tls("client_ca_file: ca.crt"), "client_auth_type"),
        (tls("max_version: TLS11"), "max_version"),
        (tls("cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]"), "RC4"),
        (
            tls("curve_preferences: [CurveP521]"),
            "CurveP521 is not supported; add X25519",
        ),
        (
            tls("curve_preferences: [X25519, CurveP255]"),
            "CurveP255 is unknown",
        ),
        (tls("client_auth_type: Always"), "Always is unknown"),
        (
            tls("max_version: TLS12\n  cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA]"),
            "add TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
        ),
        (
            tls("cipher_suites: [TLS_AES_128_GCM_SHA256]\nhttp_server_config: {http2: true}"),
            "set http2 to false",
        ),
        (
            tls("cipher_suites: [TLS_AES_128_GCM_SHA256]\n  client_auth_type: RequestClientCert"),
            "set http2 to false",
        ),
        (
            "tls_server_config: {min_version: TLS13}".into(),
            "lacks cert_file",
        ),
        (
            TLS.replace("server.crt", "damaged.pem"),
            "cert_file is damaged",
        ),
        (TLS.replace("server.key", "damaged.pem"), "use RSA of 2048"),
        (
            trusting("ca").replace("ca.crt", "damaged.pem"),
            "1 of 1 certificates are damaged",
        ),
        ("rate_limit: {interval: 1d}".into(), "such as 500ms"),
        ("rate_limit: {interval: '5'}".into(), "such as 500ms"),
        ("rate_limit: {interval: [1s]}".into(), "such as 500ms"),
        (
            "rate_limit: {interval: 1s, burst: many}".into(),
            "whole number",
        ),
        ("rate_limit: {interval: 1s, brust: 1}".into(), "brust"),
    ] {
        let (code, line) = failure(&[&site.flag(&config), "--web.listen-address=127.0.0.1:0"]);
        assert!(
            code == 1 && line.contains("web.yml") && line.contains(named),
            "{config}: {line}"
        );
        assert!(!line.contains("hunter2"), "{line}");
    }
}

#[test]
fn a_file_that_asks_for_nothing_starts_with_a_warning() {
    let site = Site::new();
    for config in [
        "",
        "---\n# written by a template\n",
        "{}",
        "basic_auth_users:\n",
        "tls_server_config: {cert_file: '', key_file: }\nhttp_server_config:\nrate_limit:\n",
    ] {
        let exporter = site.start(config);
        assert!(
            exporter
                .wait_for_log("nothing is protected")
                .contains("WARN")
        );
        assert_eq!(exporter.get("/metrics").status, 200, "{config}");
    }
}

#[test]
#[cfg_attr(not(feature = "tls"), ignore = "needs the feature")]
fn what_may_not_be_meant_starts_with_a_warning() {
    let site = Site::new();
    for (more, warning, status) in [
        ("basic_auth_users:\n", "no password is needed", 200),
        ("  key: ignored\n", "key is ignored", 200),
        (
            "  client_auth_type: VerifyClientCertIfGiven\n",
            "without client_ca_file",
            200,
        ),
        (
            "  client_auth_type: RequireAnyClientCert\n",
            "made themselves",
            NO_RESPONSE,
        ),
        (
            "  cipher_suites: [TLS_AES_128_GCM_SHA256]\n",
            "other exporters refuse",
            200,
        ),
        ("rate_limit: {burst: 1}", "nothing is limited", 200),
        ("rate_limit: {interval: 5, burst: 1}", "in nanoseconds", 200),
        (
            "rate_limit: {interval: 1s}",
            "every request is refused",
            429,
        ),
    ] {
        let exporter = site.start(&format!("{TLS}{more}"));
        assert!(exporter.wait_for_log(warning).contains("WARN"));
        assert_eq!(site.curl(&exporter, ""), status, "{more}");
    }
}
