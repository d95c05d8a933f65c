//! The server on loopback, with short limits and a source that the test steers.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::sleep;
use std::time::Instant;

use super::*;
use crate::engine::ScrapeError;
use crate::engine::flight::Source;
use crate::expose::Compressed;
use crate::metrics::{Collectors, Family, Snapshot, Subject};

const TIMEOUT: Duration = Duration::from_secs(30);
const SHORT: Duration = Duration::from_millis(200);
/// More than the kernel's buffers take from a server whose client does not read.
const LARGE: usize = 4 << 20;
const GZIP: &str = "Accept-Encoding: gzip\r\n";

/// How a collection ends. It hangs until the test says.
enum Outcome {
    Text(String),
    Snapshot(Box<Snapshot>),
    Fail,
    Panic,
}

struct Steered {
    outcomes: Receiver<Outcome>,
    started: Arc<AtomicUsize>,
    snapshots: Arc<Mutex<Vec<std::sync::Weak<Snapshot>>>>,
}

impl Source for Steered {
    fn collect(&mut self) -> Result<Arc<Snapshot>, ScrapeError> {
        self.started.fetch_add(1, Ordering::SeqCst);
        let mut snapshot = Snapshot::new(Collectors::NONE);
        match self.outcomes.recv() {
            Ok(Outcome::Text(text)) => snapshot.own_metrics = text,
            Ok(Outcome::Snapshot(given)) => snapshot = *given,
            Ok(Outcome::Panic) => panic!("as the test asked"),
            Ok(Outcome::Fail) | Err(_) => return Err(ScrapeError("no such luck".into())),
        }
        let snapshot = Arc::new(snapshot);
        lock(&self.snapshots).push(Arc::downgrade(&snapshot));
        Ok(snapshot)
    }
}

struct Rig {
    server: Arc<Server>,
    address: SocketAddr,
    telemetry: Telemetry,
    outcomes: Sender<Outcome>,
    started: Arc<AtomicUsize>,
    snapshots: Arc<Mutex<Vec<std::sync::Weak<Snapshot>>>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

/// Limits that no test reaches unless it lowers one.
fn roomy() -> Limits {
    Limits {
        connections: 256,
        timeout: TIMEOUT * 2,
        response_time: TIMEOUT * 2,
        pinned_bytes: usize::MAX,
    }
}

impl Rig {
    fn new(limits: Limits) -> Self {
        let (outcomes, receiver) = channel();
        let (started, snapshots) = (Arc::default(), Arc::default());
        let telemetry = Telemetry::new().unwrap();
        let source = Steered {
            outcomes: receiver,
            started: Arc::clone(&started),
            snapshots: Arc::clone(&snapshots),
        };
        let server = Arc::new(Server {
            paths: Paths::new("", "/metrics"),
            access: Access::default(),
            connections: Connections::new(limits),
            flight: Flight::start(source).unwrap(),
            refusals: Refusals::new(&telemetry.requests_refused),
            pages: status::Pages::default(),
        });
        let runtime = runtime().unwrap();
        let loopback = Listen::Addresses(vec![Address::new("127.0.0.1", 0)]);
        let listener = runtime
            .block_on(async { loopback.bind() })
            .unwrap()
            .remove(0);
        let address = listener.local_addr().unwrap();
        runtime.spawn(accept::accept(listener, server.clone()));
        let (_stop, stopped) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || runtime.block_on(stopped));
        Self {
            server,
            address,
            telemetry,
            outcomes,
            started,
            snapshots,
            _stop,
        }
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    fn ask(&self, path: &str, headers: &str) -> TcpStream {
        let timeout = "X-Prometheus-Scrape-Timeout-Seconds: 60";
        self.send(&format!(
            "GET {path} HTTP/1.0\r\n{headers}{timeout}\r\n\r\n"
        ))
    }

    fn end_collection(&self, outcome: Outcome) {
        self.outcomes.send(outcome).unwrap();
    }

    fn scrape(&self, outcome: Outcome) -> String {
        self.end_collection(outcome);
        answer(self.ask("/metrics", ""))
    }

    fn assert_serves(&self) {
        assert_eq!(self.scrape(Outcome::Text("fine".into())), "200 fine");
    }

    /// A client whose large response has begun, and who reads no further.
    fn stalled_reader(&self) -> TcpStream {
        self.stalled_reader_of(Outcome::Text("x".repeat(LARGE)), "")
    }

    fn stalled_reader_of(&self, outcome: Outcome, headers: &str) -> TcpStream {
        self.end_collection(outcome);
        let mut stream = self.send(&format!(
            "GET /metrics HTTP/1.1\r\nHost: a\r\n{headers}\r\n"
        ));
        stream.read_exact(&mut [0; 1]).unwrap();
        stream
    }

    fn wait_for_waiters(&self, count: usize) {
        eventually(|| self.server.flight.waiters() == count);
    }

    fn refused(&self, reason: &str) -> u64 {
        self.telemetry
            .requests_refused
            .with_label_values(&[reason])
            .get()
    }

    fn live_snapshots(&self) -> usize {
        lock(&self.snapshots)
            .iter()
            .filter(|it| it.strong_count() > 0)
            .count()
    }
}

/// A scrape of about [`LARGE`] bytes with gzip, and few in memory.
fn long_scrape(room_for_readers: usize) -> Outcome {
    let mut snapshot = Snapshot::new(Collectors::default());
    snapshot.summary.room_for_readers = Some(room_for_readers);
    let subjects = (1..=40_u128).map(|seed| {
        let word = |index: u128| {
            (seed * 32 + index).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        };
        let name: String = (0..32).map(|index| format!("{:x}", word(index))).collect();
        Subject::new(&[("id", name.as_bytes())])
    });
    let subjects: Vec<_> = subjects.map(|subject| snapshot.begin(&subject)).collect();
    for &subject in subjects.iter().cycle().take(LARGE / 640) {
        snapshot.resume(subject);
        snapshot.put(Family::CpuUser, 1);
    }
    Outcome::Snapshot(Box::new(snapshot))
}

#[track_caller]
fn eventually(mut is_true: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !is_true() {
        assert!(Instant::now() < deadline, "timed out");
        sleep(Duration::from_millis(2));
    }
}

/// The status and the body, with a space between.
fn answer(mut stream: TcpStream) -> String {
    let mut response = Vec::new();
    // A refusal may be followed by a reset.
    let _ = stream.read_to_end(&mut response);
    let split = memchr::memmem::find(&response, b"\r\n\r\n").expect("no response");
    let (head, body) = (
        str::from_utf8(&response[..split]).unwrap(),
        &response[split + 4..],
    );
    let body = match head.contains("content-encoding: gzip") {
        true => std::io::read_to_string(flate2::read::GzDecoder::new(body)),
        false => std::io::read_to_string(body),
    };
    format!("{} {}", &head[9..12], body.unwrap())
}

fn is_closed(stream: &mut TcpStream) -> bool {
    let ended = stream.read_to_end(&mut Vec::new());
    !ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
}

#[test]
fn two_hundred_callers_cause_one_collection() {
    let rig = Rig::new(roomy());
    let callers: Vec<_> = (0..200)
        .map(|n| rig.ask("/metrics", [GZIP, ""][n % 2]))
        .collect();
    rig.wait_for_waiters(200);
    rig.end_collection(Outcome::Text("first".into()));
    for caller in callers {
        assert_eq!(answer(caller), "200 first");
    }
    assert_eq!(rig.started.load(Ordering::SeqCst), 1);
    eventually(|| rig.live_snapshots() == 0);
    assert_eq!(rig.scrape(Outcome::Text("second".into())), "200 second");
}

#[test]
fn callers_share_one_compressed_body() {
    let rig = Rig::new(roomy());
    let gzip = || rig.server.flight.gzip(TIMEOUT);
    let end = async { rig.end_collection(Outcome::Text("a".into())) };
    let all = async { tokio::join!(biased; gzip(), gzip(), end) };
    let (first, second, ()) = runtime().unwrap().block_on(all);
    let [first, second] = [first, second].map(|body| match body.unwrap().1 {
        Compressed::Whole(bytes) => bytes,
        Compressed::Streamed(_) => panic!("a small body is streamed"),
    });
    assert_eq!(first.as_ptr(), second.as_ptr());
}

#[test]
fn a_failure_or_a_panic_reaches_every_caller_and_is_not_reused() {
    let rig = Rig::new(roomy());
    for (outcome, reason) in [
        (Outcome::Fail, "no such luck"),
        (Outcome::Panic, "an internal error"),
    ] {
        let callers = [
            rig.ask("/metrics", GZIP),
            rig.ask("/metrics", ""),
            rig.ask("/", ""),
        ];
        rig.wait_for_waiters(3);
        rig.end_collection(outcome);
        for answer in callers.map(answer) {
            assert!(
                answer.starts_with(&format!("503 the collection failed: {reason}")),
                "{answer}"
            );
        }
        rig.assert_serves();
    }
}

#[test]
fn a_hung_collection_is_reported_and_recovered_from() {
    let rig = Rig::new(roomy());
    let health = || answer(rig.ask("/healthz", ""));
    let patient = rig.ask("/metrics", "");
    eventually(|| rig.started.load(Ordering::SeqCst) == 1);
    for _ in 0..3 {
        let late = answer(rig.ask("/metrics", "X-Prometheus-Scrape-Timeout-Seconds: 0.1\r\n"));
        assert!(
            late.starts_with("503 the collection has not finished after 90.0ms"),
            "{late}"
        );
    }
    assert!(health().starts_with("503 the collection has not finished"));
    assert_eq!(
        rig.server.flight.waiters(),
        2,
        "those that gave up are cleared out"
    );
    let checked = check_health(&Listen::Addresses(vec![
        rig.address.to_string().parse().unwrap(),
    ]));
    assert!(checked.unwrap_err().to_string().contains("answered 503"));

    rig.end_collection(Outcome::Text("at last".into()));
    assert_eq!(answer(patient), "200 at last");
    assert_eq!(health(), "200 ok");
    assert_eq!(rig.started.load(Ordering::SeqCst), 1);
    rig.assert_serves();
}

#[test]
fn a_table_full_of_scrapes_refuses_the_next() {
    let rig = Rig::new(Limits {
        connections: 2,
        ..roomy()
    });
    let callers = [rig.ask("/metrics", ""), rig.ask("/metrics", "")];
    rig.wait_for_waiters(2);
    assert!(answer(rig.ask("/metrics", "")).starts_with("503 too many connections"));
    rig.end_collection(Outcome::Text("kept".into()));
    assert_eq!(callers.map(answer), ["200 kept"; 2]);
    assert_eq!(rig.refused("full"), 1);
}

#[test]
fn stalled_and_idle_clients_make_way() {
    let stalls: [fn(&Rig) -> TcpStream; 4] = [
        |rig| rig.send(""),
        |rig| rig.send("GET /metrics HT"),
        |rig| rig.send("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"),
        Rig::stalled_reader,
    ];
    for stall in stalls {
        let rig = Rig::new(Limits {
            connections: 1,
            ..roomy()
        });
        let mut stalled = stall(&rig);
        rig.assert_serves();
        assert!(is_closed(&mut stalled));
        assert_eq!(rig.refused("evicted"), 1);
    }
}

#[test]
fn a_request_has_a_deadline_but_an_idle_connection_has_none() {
    let rig = Rig::new(Limits {
        timeout: SHORT * 5,
        ..roomy()
    });
    let mut idle = rig.send("");
    let mut ask_again = || {
        idle.write_all(b"HEAD /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
            .unwrap();
        assert!(idle.read(&mut [0; 1024]).unwrap() > 0);
    };
    ask_again();
    let mut silent = rig.send("");
    let mut dripping = rig.send("GET /metrics HTTP/1.1\r\nA: ");
    eventually(|| dripping.write_all(b"a").is_err());
    assert!(is_closed(&mut silent));
    assert_eq!(rig.refused("malformed"), 0, "time ended it, not size");

    ask_again();
    idle.write_all(b"GET /metrics HT").unwrap();
    assert!(is_closed(&mut idle));
    eventually(|| rig.refused("slow") == 3);
}

#[test]
fn a_response_has_deadlines() {
    for limits in [
        Limits {
            timeout: SHORT * 5,
            ..roomy()
        },
        Limits {
            response_time: SHORT,
            ..roomy()
        },
    ] {
        let rig = Rig::new(limits);
        let mut reader = rig.stalled_reader();
        eventually(|| rig.refused("slow") == 1 && rig.live_snapshots() == 0);
        assert!(
            reader.read_to_end(&mut Vec::new()).is_err(),
            "a reset marks it as cut off"
        );
    }
}

#[test]
fn stalled_readers_pin_a_bounded_number_of_scrapes() {
    let rig = Rig::new(Limits {
        pinned_bytes: 5 * LARGE + LARGE / 2,
        ..roomy()
    });
    let mut readers: Vec<_> = (0..8).map(|_| rig.stalled_reader()).collect();
    eventually(|| rig.live_snapshots() == 5);
    assert_eq!(rig.refused("evicted"), 3);
    readers
        .last_mut()
        .unwrap()
        .read_exact(&mut vec![0; LARGE])
        .unwrap();
}

#[test]
fn under_a_memory_limit_the_readers_of_the_oldest_scrapes_go() {
    // A stream of these takes a first chunk, plans and some buffers: 3.2 MiB, given a room of 7.
    for (room, kept) in [(7 << 20, 2), (0, 1)] {
        let rig = Rig::new(roomy());
        let mut readers: Vec<_> = (0..4)
            .map(|_| rig.stalled_reader_of(long_scrape(room), GZIP))
            .collect();
        eventually(|| rig.live_snapshots() == kept && rig.refused("evicted") == 4 - kept as u64);
        for (age, reader) in readers.iter_mut().rev().enumerate() {
            let read = reader.read_exact(&mut vec![0; LARGE * 3 / 4]);
            assert_eq!(read.is_ok(), age < kept, "{age} within {room}");
        }
    }
}

#[test]
fn no_reader_of_the_newest_scrape_is_evicted() {
    let rig = Rig::new(roomy());
    let callers = [GZIP, "", GZIP].map(|headers| rig.ask("/metrics", headers));
    rig.wait_for_waiters(3);
    rig.end_collection(long_scrape(0));
    let [first, second, third] = callers.map(answer);
    assert!(first.len() > LARGE && first == second && second == third);
    eventually(|| rig.live_snapshots() == 0);
}

#[test]
fn a_stream_lets_other_tasks_run_after_each_chunk() {
    use hyper::body::Body as _;

    let rig = Rig::new(roomy());
    rig.end_collection(long_scrape(0));
    runtime().unwrap().block_on(async {
        let (collection, compressed) = rig.server.flight.gzip(TIMEOUT).await.unwrap();
        let connections = &rig.server.connections;
        let delivery = connections.deliver(&connections.admit().await.unwrap(), None);
        let mut body = body::Body::new(body::Content::Gzip(collection, compressed), delivery);
        let mut chunks = 0;
        loop {
            let other = tokio::spawn(async {});
            let next = std::future::poll_fn(|it| std::pin::Pin::new(&mut body).poll_frame(it));
            if next.await.is_none() {
                break;
            }
            assert!(chunks == 0 || other.is_finished(), "after chunk {chunks}");
            chunks += 1;
        }
        assert!(chunks > 50, "{chunks}");
    });
}

#[test]
fn three_failures_in_a_row_are_unhealthy_until_a_probe_finds_them_over() {
    let rig = Rig::new(roomy());
    let health = || answer(rig.ask("/healthz", ""));
    let started = || rig.started.load(Ordering::SeqCst);
    let fail = |outcome| {
        assert_eq!(health(), "200 ok");
        assert!(rig.scrape(outcome).starts_with("503"));
    };
    fail(Outcome::Fail);
    fail(Outcome::Fail);
    rig.assert_serves();
    fail(Outcome::Fail);
    fail(Outcome::Panic);
    let mut before_failure = Instant::now();
    fail(Outcome::Fail);

    for (failures, next) in [(3, Outcome::Fail), (4, Outcome::Text("fine".into()))] {
        let unhealthy = format!(
            "503 the last {failures} collections failed; the log and the answer to a scrape say why\n"
        );
        // The collection that a probe starts hangs until it is ended below.
        eventually(|| health() == unhealthy && started() == 3 + failures + 1);
        assert!(before_failure.elapsed() >= Duration::from_secs(1));
        assert!(health().starts_with("503"));
        before_failure = Instant::now();
        rig.end_collection(next);
    }
    eventually(|| health() == "200 ok");
    rig.assert_serves();
    assert_eq!(started(), 9, "a healthy exporter's probes start nothing");
}
