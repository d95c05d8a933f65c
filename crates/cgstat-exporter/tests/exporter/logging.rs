//! A log that nobody reads.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Lines, Read};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Client, PATIENCE, Tree, command, eventually};

/// Their lines are several times what the exporter and the kernel hold together.
const REQUESTS: usize = 250;
const PATH_BYTES: usize = 8000;

/// An exporter that logs each request, and whose log is read only when the test does so.
struct Talker {
    child: Child,
    log: Option<Lines<BufReader<File>>>,
    address: SocketAddr,
    _tree: Tree,
}

impl Talker {
    fn start(reader: impl Into<OwnedFd>, writer: impl Into<OwnedFd>) -> Self {
        let tree = Tree::small();
        let flags = ["--log.level=debug", "--web.listen-address=127.0.0.1:0"];
        let child = (command(&flags).arg(tree.flag()))
            .stderr(writer.into())
            .spawn();
        let mut talker = Self {
            child: child.unwrap(),
            log: Some(BufReader::new(File::from(reader.into())).lines()),
            address: ([127, 0, 0, 1], 0).into(),
            _tree: tree,
        };
        let line = talker.read_until("listening on");
        talker.address = line.split('/').nth(2).unwrap().parse().unwrap();
        talker
    }

    /// The next line that holds `text`.
    fn read_until(&mut self, text: &str) -> String {
        let mut lines = self.log.as_mut().unwrap().map(Result::unwrap);
        lines.find(|line| line.contains(text)).unwrap()
    }

    fn flood(&self) {
        let (mut client, path) = (Client::connect(self.address), "/x".repeat(PATH_BYTES / 2));
        for _ in 0..REQUESTS {
            assert_eq!(client.request("GET", &path, &[]).status, 404);
        }
    }

    fn dropped(&self) -> usize {
        let scrape = Client::connect(self.address).scrape();
        let dropped = scrape.value("cgstat_exporter_log_lines_dropped_total", &[]);
        dropped.unwrap() as usize
    }

    fn assert_serves_and_stops(&mut self) {
        let health = Client::connect(self.address).request("GET", "/healthz", &[]);
        assert_eq!(health.status, 200);
        let pid = Pid::from_raw(self.child.id().cast_signed());
        kill(pid, Signal::SIGTERM).unwrap();
        eventually("it exits", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Talker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_full_pipe_holds_up_neither_serving_nor_shutdown() {
    let (reader, writer) = io::pipe().unwrap();
    let mut talker = Talker::start(reader, writer.try_clone().unwrap());
    talker.flood();
    assert!(talker.dropped() > REQUESTS / 2);
    let flags = OFlag::from_bits_retain(fcntl(&writer, FcntlArg::F_GETFL).unwrap());
    assert!(!flags.contains(OFlag::O_NONBLOCK));
    talker.assert_serves_and_stops();
}

#[test]
fn a_log_that_flows_again_says_how_many_lines_it_lost() {
    for is_nonblocking in [false, true] {
        let (reader, writer) = UnixStream::pair().unwrap();
        reader.set_read_timeout(Some(PATIENCE)).unwrap();
        writer.set_nonblocking(is_nonblocking).unwrap();
        let mut talker = Talker::start(reader, writer);
        talker.flood();

        let (mut kept, mut lost) = (0, 0);
        while kept + lost < REQUESTS {
            let line = talker.read_until("");
            if line.contains("log lines here") {
                let count = line.split_whitespace().nth(3).unwrap();
                lost += count.parse::<usize>().unwrap();
            } else if line.len() > PATH_BYTES && line.ends_with("404 Not Found") {
                kept += 1;
            }
        }
        assert!(lost > 0);
        assert_eq!(talker.dropped(), lost);
        talker.read_until("GET /metrics");
    }
}

#[test]
fn lines_for_a_reader_that_has_gone_are_counted() {
    let (reader, writer) = io::pipe().unwrap();
    let mut talker = Talker::start(reader, writer);
    talker.log = None;
    eventually("a line is dropped", || talker.dropped() > 0);
    talker.assert_serves_and_stops();
}

#[test]
fn an_error_at_start_up_does_not_wait_for_a_full_pipe() {
    let (mut reader, writer) = io::pipe().unwrap();
    let size = fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap();
    io::copy(&mut io::repeat(b'x').take(size as u64), &mut &writer).unwrap();
    let mut child = command(&["--no-such-flag"]).stderr(writer).spawn().unwrap();
    eventually("it exits", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(2));
    assert_eq!(io::copy(&mut reader, &mut io::sink()).unwrap(), size as u64);
}
