//! Versions, suites, curves and the server's certificate.

use super::{NO_RESPONSE, Site, TLS};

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
fn what_is_not_supported_is_left_out_of_a_list() {
    let site = Site::new();
    let (cbc, gcm) = (
        "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    );
    for (setting, warning, allowed, refused) in [
        (
            "curve_preferences: [CurveP521, CurveP384]".into(),
            "left out: CurveP521",
            "--curves P-384",
            "--curves P-521:X25519",
        ),
        (
            format!("cipher_suites: [{cbc}, {gcm}]"),
            &*format!("left out: {cbc}"),
            "--tls-max 1.2",
            "--tls-max 1.2 --ciphers ECDHE-ECDSA-AES128-SHA:ECDHE-ECDSA-AES256-GCM-SHA384",
        ),
        (
            format!("cipher_suites: [{cbc}]"),
            "only TLS 1.3 is spoken",
            "--tlsv1.3",
            "--tls-max 1.2",
        ),
    ] {
        let exporter = site.start(&format!("{TLS}  {setting}\n"));
        exporter.wait_for_log(warning);
        let statuses = [allowed, refused].map(|options| site.curl(&exporter, options));
        assert_eq!(statuses, [200, NO_RESPONSE], "{setting}");
    }
}

#[test]
fn a_client_that_offers_http2_is_served_over_http1() {
    let site = Site::new();
    let exporter = site.start(&format!("{TLS}http_server_config:\n  http2: true\n"));
    assert_eq!(site.curl(&exporter, "--http2 --dump-header head"), 200);
    assert!(site.read("head").starts_with("HTTP/1.1 200"));
}

#[test]
fn a_failed_handshake_is_explained() {
    let site = Site::new();
    site.issue("other-ca", &[]);
    for (setting, options, explanation) in [
        ("min_version: TLS13", "--tls-max 1.2", "see min_version"),
        ("max_version: TLS12", "--tlsv1.3", "see min_version"),
        (
            "",
            "--tls-max 1.1 --ciphers DEFAULT@SECLEVEL=0",
            "see min_version",
        ),
        ("", "--curves P-521", "see curve_preferences"),
        (
            "",
            "--tls-max 1.2 --ciphers ECDHE-ECDSA-AES128-SHA",
            "see cipher_suites",
        ),
        ("", "--cacert other-ca.crt", "not trust cert_file"),
        (
            "",
            "--cacert other-ca.crt --tls-max 1.2",
            "not trust cert_file",
        ),
    ] {
        let exporter = site.start(&format!("{TLS}  {setting}\n"));
        assert_eq!(site.curl(&exporter, options), NO_RESPONSE, "{options}");
        let line = exporter.wait_for_log("TLS: ");
        assert!(line.contains(explanation), "{options}: {line}");
    }
}
