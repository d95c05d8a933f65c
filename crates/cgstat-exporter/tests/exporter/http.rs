//! Routes, methods and encodings.

use crate::support::{Exporter, REFUSED, Scrape, Tree, eventually, fixture};

fn exporter(more: &[&str]) -> Exporter {
    Exporter::start(&[&["--path.rootfs", &fixture("docker-v2/root")], more].concat())
}

#[test]
fn routes_are_pinned() {
    let exporter = exporter(&[]);
    for (path, status, content_type) in [
        ("/", 200, "text/html; charset=utf-8"),
        ("/metrics", 200, "text/plain; version=0.0.4; charset=utf-8"),
        (
            "/metrics?a=b",
            200,
            "text/plain; version=0.0.4; charset=utf-8",
        ),
        ("/healthz", 200, "text/plain; charset=utf-8"),
        ("/metrics/", 404, "text/plain; charset=utf-8"),
        ("/api/v1.3/machine", 404, "text/plain; charset=utf-8"),
    ] {
        let response = exporter.get(path);
        let found = (response.status, response.header("content-type"));
        assert_eq!(found, (status, Some(content_type)), "{path}");
    }
    assert_eq!(exporter.get("/healthz").text(), "ok");
}

#[test]
fn flags_move_the_routes() {
    let exporter = exporter(&["--web.telemetry-path=/m", "-url_base_prefix", "/cadvisor/"]);
    let status = |path| exporter.get(path).status;
    let served = [
        "/cadvisor/m",
        "/cadvisor/",
        "/cadvisor",
        "/cadvisor/healthz",
        "/healthz",
    ];
    assert_eq!(served.map(status), [200; 5]);
    assert_eq!(
        ["/m", "/metrics", "/cadvisor/metrics", "/"].map(status),
        [404; 4]
    );
    assert!(
        exporter
            .get("/cadvisor/")
            .text()
            .contains("href=\"/cadvisor/m\"")
    );
}

#[test]
fn one_connection_carries_every_kind_of_request() {
    let exporter = exporter(&[]);
    let mut client = exporter.connect();
    for encoding in ["gzip", "identity"] {
        let accept = format!("Accept-Encoding: {encoding}");
        for method in ["HEAD", "GET"] {
            let response = client.request(method, "/metrics", &[&accept]);
            assert_eq!(response.status, 200);
            assert_eq!(
                response.header("content-encoding").unwrap_or("identity"),
                encoding
            );
            assert_eq!(response.header("vary"), Some("Accept-Encoding"));
        }
    }
    let head = client.request("HEAD", "/healthz", &[]);
    assert_eq!(head.header("content-length"), Some("2"));
    let post = client.request("POST", "/metrics", &[]);
    assert_eq!(
        (post.status, post.header("allow")),
        (405, Some("GET, HEAD"))
    );
    assert_eq!(client.request("POST", "/nowhere", &[]).status, 404);
    assert_eq!(
        client
            .request("GET", "/metrics", &["Accept-Encoding: *;q=0"])
            .status,
        406
    );

    client.send(&"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n".repeat(2));
    assert_eq!([(); 2].map(|()| client.receive(true).status), [200; 2]);
}

#[test]
fn every_encoding_has_the_same_cgroups() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag()]);
    let mut old_client = exporter.connect();
    old_client.send("GET /metrics HTTP/1.0\r\n\r\n");
    for scrape in [
        exporter.scrape(),
        Scrape::parse(&exporter.get("/metrics").text()),
        Scrape::parse(&old_client.receive(true).text()),
    ] {
        assert_eq!(scrape.ids(), ["/", "/app"].into());
    }
}

#[test]
fn bad_requests_are_refused_and_counted() {
    let exporter = exporter(&[]);
    let padded = |bytes| format!("GET /healthz HTTP/1.0\r\nA: {}\r\n\r\n", "a".repeat(bytes));
    for (request, status) in [
        (padded(16_000), 200),
        (padded(17_000), 431),
        ("GET /metrics HTTP/1.1\r\n\r\n".into(), 400),
        ("hello\r\n\r\n".into(), 400),
    ] {
        let mut client = exporter.connect();
        client.send(&request);
        assert_eq!(client.receive(true).status, status);
    }
    eventually("all three are counted", || {
        exporter.scrape().value(REFUSED, &[("reason", "malformed")]) == Some(3.0)
    });
}

#[test]
fn health_fails_with_the_collections_and_returns_without_a_scrape() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[&tree.flag()]);
    std::fs::remove_dir_all(tree.path()).unwrap();
    for _ in 0..3 {
        assert_eq!(exporter.get("/healthz").status, 200);
        assert_eq!(exporter.get("/metrics").status, 503);
    }
    let health = exporter.get("/healthz");
    assert_eq!(health.status, 503);
    // A scrape's answer names the tree, but that can be behind a password.
    let reason = health.text();
    assert!(
        reason.contains("collections failed") && !reason.contains('/'),
        "{reason}"
    );

    tree.add("");
    eventually("it is healthy", || exporter.get("/healthz").status == 200);
}

#[test]
fn gzip_is_smaller_than_the_text_even_of_the_least_scrape() {
    let tree = Tree::small();
    let exporter = Exporter::start(&[
        &tree.flag(),
        "--cgroup.max-depth=0",
        "--collector.disable-defaults",
    ]);
    let assert_smaller = |exporter: &Exporter| {
        let response = (exporter.connect()).request("GET", "/metrics", &["Accept-Encoding: gzip"]);
        let (body, text) = (response.body.len(), response.text().len());
        assert!(body < text, "{body} bytes for {text}");
    };
    assert_smaller(&exporter);

    // Chinese names in which nothing repeats, too many for deflate's window.
    let mut characters =
        (0..).map(|index: u32| char::from_u32(0x4e00 + index * 7919 % 20_011).unwrap());
    for _ in 0..200 {
        tree.add(String::from_iter(characters.by_ref().take(85)));
    }
    assert_smaller(&Exporter::start(&[&tree.flag()]));
}
