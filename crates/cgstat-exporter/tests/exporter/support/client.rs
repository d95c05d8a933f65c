//! An HTTP client that sends exactly what it is told to.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{PATIENCE, Scrape};

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The body, decompressed if need be.
    pub fn text(&self) -> String {
        match self.header("content-encoding") {
            Some("gzip") => io::read_to_string(flate2::read::GzDecoder::new(&self.body[..])),
            _ => io::read_to_string(&self.body[..]),
        }
        .unwrap()
    }
}

/// One connection.
pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    /// Each header is a whole line, such as `Accept-Encoding: gzip`.
    pub fn request(&mut self, method: &str, path: &str, headers: &[&str]) -> Response {
        let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        self.send(&format!(
            "{method} {path} HTTP/1.1\r\nHost: test\r\n{headers}\r\n"
        ));
        self.receive(method != "HEAD")
    }

    pub fn scrape(&mut self) -> Scrape {
        let response = self.request("GET", "/metrics", &["Accept-Encoding: gzip"]);
        assert_eq!(response.status, 200, "{}", response.text());
        Scrape::parse(&response.text())
    }

    pub fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    pub fn receive(&mut self, has_body: bool) -> Response {
        let status = self.line().split(' ').nth(1).unwrap().parse().unwrap();
        let mut response = Response {
            status,
            headers: HashMap::new(),
            body: Vec::new(),
        };
        while let Some((name, value)) = self.line().split_once(": ") {
            response.headers.insert(name.to_lowercase(), value.into());
        }
        if !has_body {
            return response;
        }
        if let Some(length) = response.header("content-length") {
            response.body = self.bytes(length.parse().unwrap());
        } else if response.header("transfer-encoding") == Some("chunked") {
            loop {
                let length = usize::from_str_radix(&self.line(), 16).unwrap();
                response.body.extend(self.bytes(length));
                assert_eq!(self.line(), "");
                if length == 0 {
                    break;
                }
            }
        } else {
            self.0.read_to_end(&mut response.body).unwrap();
        }
        response
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.strip_suffix("\r\n")
            .expect("the connection was closed")
            .into()
    }

    fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}
