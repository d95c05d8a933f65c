//! `basic_auth_users`.

use super::{CLIENT_CERTIFICATES, Site, TLS, authorization, status_as, users};
use crate::support::{REFUSED, Scrape, command, eventually};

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
#[cfg_attr(not(feature = "tls"), ignore = "needs the feature")]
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
