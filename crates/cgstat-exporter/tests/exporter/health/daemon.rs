//! A stand-in for Docker's API, on a temporary socket or on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::json;

use super::id;

trait Connection: Read + Write + Send {}
impl<T: Read + Write + Send> Connection for T {}

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[derive(Default)]
pub struct State {
    /// What `docker ps` would show of each running container.
    pub listed: BTreeMap<u32, &'static str>,
    /// Answers nothing, and closes nothing.
    pub is_silent: bool,
    /// Whole responses, by the path that they replace the usual one for.
    pub responses: BTreeMap<&'static str, String>,
    /// The method and the decoded target of each request.
    pub requests: Vec<String>,
    subscribers: Vec<Box<dyn Connection>>,
    unanswered: Vec<Box<dyn Connection>>,
    is_stopped: bool,
}

/// Closes its socket and its connections when dropped.
pub struct Daemon {
    pub flag: String,
    state: Arc<Mutex<State>>,
    thread: Option<JoinHandle<()>>,
}

impl Daemon {
    pub fn on_socket(path: &Path, listed: &[(u32, &'static str)]) -> Self {
        let listener = UnixListener::bind(path).unwrap();
        listener.set_nonblocking(true).unwrap();
        let accept = move || Some(Box::new(listener.accept().ok()?.0) as _);
        Self::start(format!("unix://{}", path.display()), listed, accept)
    }

    pub fn on_loopback(listed: &[(u32, &'static str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("tcp://{}", listener.local_addr().unwrap());
        let accept = move || Some(Box::new(listener.accept().ok()?.0) as _);
        Self::start(url, listed, accept)
    }

    fn start(
        url: String,
        listed: &[(u32, &'static str)],
        accept: impl Fn() -> Option<Box<dyn Connection>> + Send + 'static,
    ) -> Self {
        let state = Arc::new(Mutex::new(State {
            listed: listed.iter().copied().collect(),
            ..State::default()
        }));
        let shared = state.clone();
        let thread = std::thread::spawn(move || {
            while !shared.lock().unwrap().is_stopped {
                match accept() {
                    Some(connection) => serve(connection, &shared),
                    None => std::thread::sleep(Duration::from_millis(5)),
                }
            }
        });
        Self {
            flag: format!("--docker.host={url}"),
            state,
            thread: Some(thread),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// How many requests there have been for `path`.
    pub fn asked(&self, path: &str) -> usize {
        let start = format!("GET {path}");
        let state = self.state();
        (state.requests.iter().filter(|it| it.starts_with(&start))).count()
    }

    /// Changes what is listed of a container, and tells of it.
    pub fn event(&self, number: u32, action: &str, status: &'static str) {
        self.state().listed.insert(number, status);
        let event = json!({"Type": "container", "Action": action, "Actor": {"ID": id(number)}});
        self.stream(&format!("{event}\n"));
    }

    pub fn stream(&self, text: &str) {
        let subscribers = &mut self.state().subscribers;
        subscribers.retain_mut(|it| it.write_all(chunks(text).as_bytes()).is_ok());
    }

    /// As a proxy does to connections that have been idle.
    pub fn drop_subscribers(&self) {
        self.state().subscribers.clear();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.is_stopped = true;
        }
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Their borders fall anywhere in the JSON.
fn chunks(text: &str) -> String {
    let chunk = |part: &[u8]| format!("{:x}\r\n{}\r\n", part.len(), str::from_utf8(part).unwrap());
    text.as_bytes().chunks(23).map(chunk).collect()
}

fn serve(mut connection: Box<dyn Connection>, state: &Mutex<State>) {
    let lines = BufReader::new(&mut connection)
        .lines()
        .map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let first = head.first().and_then(|it| it.strip_suffix(" HTTP/1.1"));
    let request = percent_encoding::percent_decode_str(first.unwrap_or_default());
    let request = request.decode_utf8().unwrap().into_owned();
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    let has_host = head
        .iter()
        .any(|it| it.to_lowercase().starts_with("host: "));
    let path = request.split([' ', '?']).nth(1).unwrap_or_default();
    let response = match path {
        _ if state.is_silent => return state.unanswered.push(connection),
        _ if state.responses.contains_key(path) => state.responses[path].clone(),
        _ if !has_host => refusal("400 Bad Request"),
        "/events" => {
            let _ = connection.write_all(CHUNKED.as_bytes());
            return state.subscribers.push(connection);
        }
        "/containers/json" => {
            let is_wanted = |number| !request.contains("filters") || request.contains(&id(number));
            let wanted = state.listed.iter().filter(|it| is_wanted(*it.0));
            let rows = wanted.map(|(&number, status)| json!({"Id": id(number), "Status": status}));
            let list = json!(Vec::from_iter(rows)).to_string();
            format!("{CHUNKED}{}0\r\n\r\n", chunks(&list))
        }
        "/_ping" => "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nOK".into(),
        _ => refusal("404 Not Found"),
    };
    let _ = connection.write_all(response.as_bytes());
}

pub fn refusal(status: &str) -> String {
    format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n")
}
