//! The exporter as a child process.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use super::{Client, Response, Scrape, eventually};

pub const BINARY: &str = env!("CARGO_BIN_EXE_cgstat-exporter");
/// For `Exporter::start_after`. Root obeys permissions only without its capabilities.
pub const OBEY_PERMISSIONS: &str =
    r#"{ [ "$(id -u)" != 0 ] || set -- setpriv --bounding-set=-all "$@"; }"#;
const LOOPBACK: &str = "--web.listen-address=127.0.0.1:0";

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments);
    command
}

/// The output of `--once`, which has to succeed.
pub fn once(arguments: &[&str]) -> Scrape {
    let output = command(arguments).arg("--once").output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Scrape::parse(&String::from_utf8(output.stdout).unwrap())
}

/// The exit code and the one line of an exporter that must not start.
pub fn failure(arguments: &[&str]) -> (i32, String) {
    let mut exporter = Exporter::spawn(&mut command(arguments));
    let status = exporter.wait();
    let log = exporter.log();
    assert_eq!(log.lines().count(), 1, "{log}");
    (status.code().unwrap(), log)
}

/// A running exporter, killed when dropped.
pub struct Exporter {
    child: Child,
    log: Arc<Mutex<String>>,
}

impl Exporter {
    /// Serves on a free port of loopback. Returns when the first collection is over.
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_with(command(arguments))
    }

    /// Like `start`, after a shell command such as `ulimit -n 64`.
    pub fn start_after(setup: &str, arguments: &[&str]) -> Self {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("{setup} && exec \"$@\""), "sh", BINARY])
            .args(arguments);
        Self::start_with(shell)
    }

    fn start_with(mut command: Command) -> Self {
        let exporter = Self::spawn(command.arg(LOOPBACK));
        exporter.wait_for_log("series read in");
        exporter
    }

    /// Runs `command` as it is, and waits for nothing.
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::new(Mutex::new(String::new()));
        let shared = log.clone();
        std::thread::spawn(move || {
            for line in lines {
                *shared.lock().unwrap() += &(line.unwrap() + "\n");
            }
        });
        Self { child, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The first address that it listens on.
    pub fn address(&self) -> SocketAddr {
        let line = self.wait_for_log("listening on");
        line.split('/').nth(2).unwrap().parse().unwrap()
    }

    /// Everything that has been logged so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The first line that holds `text`.
    pub fn wait_for_log(&self, text: &str) -> String {
        eventually(&format!("{text:?} is logged"), || {
            self.is_log_closed() || self.log().contains(text)
        });
        let log = self.log();
        let line = log.lines().find(|line| line.contains(text));
        line.unwrap_or_else(|| panic!("it ended without logging {text:?}"))
            .into()
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address())
    }

    pub fn get(&self, path: &str) -> Response {
        self.connect().request("GET", path, &[])
    }

    /// Scrapes with gzip, as Prometheus does. The answer has to be 200 and well formed.
    pub fn scrape(&self) -> Scrape {
        self.connect().scrape()
    }

    /// The messages of the status page's rows about `topic`, which its gauge has to agree with.
    pub fn missing(&self, topic: &str) -> Vec<String> {
        let (start, mut messages) = (format!("<b>Missing {topic}:</b> "), Vec::new());
        eventually("the page and the gauge agree", || {
            let gauge = (self.scrape()).value("cgstat_exporter_missing", &[("what", topic)]);
            let page = self.get("/").text();
            let rows = page.lines().filter_map(|line| line.split_once(&start));
            let text = |row: &str| row.trim_end_matches("</p>").replace("&#39;", "'");
            messages = rows.map(|(_, row)| text(row)).collect();
            gauge == Some(u8::from(!messages.is_empty()).into())
        });
        messages
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait()
    }

    /// Makes `change` one step to the exporter, as the kernel makes a cgroup with all its files.
    pub fn paused<T>(&self, change: impl FnOnce() -> T) -> T {
        self.signal(Signal::SIGSTOP);
        eventually("every thread has stopped", || {
            let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
            threads
                .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("stat")).ok())
                .all(|stat| stat.contains(") T "))
        });
        let result = change();
        self.signal(Signal::SIGCONT);
        result
    }

    /// Stops the thread with this name as a debugger does, and leaves the others running.
    pub fn stop_thread(&self, name: &str) -> nix::Result<Pid> {
        let mut threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        let thread = threads.find_map(|thread| {
            let thread = thread.ok()?;
            let found = fs::read_to_string(thread.path().join("comm")).ok()?;
            (found.trim_end() == name).then(|| thread.file_name())
        });
        let thread = Pid::from_raw(thread.unwrap().to_str().unwrap().parse().unwrap());
        // Stopped while it holds a lock, it would stop the others too.
        eventually(&format!("the thread {name} sleeps"), || {
            let status = fs::read_to_string(format!("/proc/{thread}/status")).unwrap();
            status.contains("(sleeping)")
        });
        ptrace::seize(thread, ptrace::Options::empty())?;
        ptrace::interrupt(thread)?;
        waitpid(thread, Some(WaitPidFlag::__WALL))?;
        Ok(thread)
    }

    pub fn thread_names(&self) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        let names = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("comm")).ok());
        names.map(|name| name.trim_end().into()).collect()
    }

    /// What it has read so far, from files of any kind.
    pub fn bytes_read(&self) -> usize {
        let io = fs::read_to_string(format!("/proc/{}/io", self.pid())).unwrap();
        let count = io.lines().find_map(|line| line.strip_prefix("rchar: "));
        count.unwrap().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).unwrap();
    }

    /// Sets its soft limit on open files, and returns the one before.
    pub fn limit_descriptors(&self, limit: usize) -> usize {
        let prlimit = |arguments: &[&str]| {
            let pid = format!("--pid={}", self.pid());
            let output = Command::new("prlimit")
                .arg(pid)
                .args(arguments)
                .output()
                .unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        let before = prlimit(&["--nofile", "--noheadings", "--output=SOFT"]);
        prlimit(&[&format!("--nofile={limit}:")]);
        before.trim().parse().unwrap()
    }

    fn wait(&mut self) -> ExitStatus {
        eventually("the exporter exits", || self.is_log_closed());
        self.child.wait().unwrap()
    }

    fn is_log_closed(&self) -> bool {
        Arc::strong_count(&self.log) == 1
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("The exporter's log:\n{}", self.log());
        }
    }
}
