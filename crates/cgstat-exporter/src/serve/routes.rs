//! Answers one request.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts as Request;
use hyper::{Method, Response, StatusCode, Version};

use super::access::{Demands, Rules, Verdict};
use super::body::{Body, Content};
use super::connections::Connection;
use super::headers::{self, Encoding};
use super::refusals::Refusal;
use super::{Server, status};
use crate::engine::flight::Failure;
use crate::expose::{self, status::Setting};

pub const HEALTH_PATH: &str = "/healthz";
/// The status of a health check that came in clear text to a healthy exporter that speaks TLS.
pub const LACKS_TLS: StatusCode = StatusCode::BAD_REQUEST;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub struct Client {
    pub peer: SocketAddr,
    pub connection: Arc<Connection>,
    /// What its TLS handshake checked. `None` in clear text.
    pub handshake: Option<Demands>,
}

pub struct Paths {
    pub metrics: String,
    pub health: String,
    prefix: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Metrics,
    Health,
    Status,
}

impl Paths {
    pub fn new(prefix: &str, metrics: &str) -> Self {
        Self {
            metrics: format!("{prefix}{metrics}"),
            health: format!("{prefix}{HEALTH_PATH}"),
            prefix: prefix.into(),
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        match path.strip_prefix(&self.prefix) {
            _ if path == self.metrics => Some(Route::Metrics),
            _ if path == self.health || path == HEALTH_PATH => Some(Route::Health),
            Some("" | "/") => Some(Route::Status),
            _ => None,
        }
    }
}

type Answer = Response<Content>;

pub async fn respond(server: &Server, client: &Client, request: &Request) -> Response<Body> {
    let rules = server.access.rules();
    let mut answer = answer(server, &rules, client, request).await;
    answer.headers_mut().extend(rules.headers.clone());
    log::debug!(
        "{}: {} {}: {}",
        client.peer,
        request.method,
        request.uri.path(),
        answer.status()
    );
    answer.map(|content| {
        let delivery = server
            .connections
            .deliver(&client.connection, content.pinned());
        Body::new(content, delivery)
    })
}

async fn answer(server: &Server, rules: &Rules, client: &Client, request: &Request) -> Answer {
    let route = server.paths.route(request.uri.path());
    let is_probe = route == Some(Route::Health);
    let refuse = |refusal, status, reason: &str| {
        server
            .refusals
            .report(refusal, format_args!("{}: {reason}", client.peer));
        message(status, reason)
    };

    if let Some(reason) = rules.suspension() {
        let answer = refuse(Refusal::Tls, StatusCode::SERVICE_UNAVAILABLE, reason);
        return with(answer, header::CONNECTION, "close");
    }
    if client.handshake.is_none() && rules.tls.is_some() {
        // `--healthcheck` holds no certificate, so for it the kind of refusal is the answer.
        let reason = "this port speaks HTTPS only";
        let answer = match is_probe.then(|| server.flight.health()) {
            Some(Ok(())) => message(LACKS_TLS, reason),
            Some(Err(_)) => message(StatusCode::SERVICE_UNAVAILABLE, "unhealthy"),
            None => refuse(Refusal::Tls, LACKS_TLS, reason),
        };
        return with(answer, header::CONNECTION, "close");
    }
    if client.handshake != rules.handshake() {
        let reason = "the port now asks more of clients than when this one connected; reconnect";
        let answer = refuse(Refusal::Tls, StatusCode::SERVICE_UNAVAILABLE, reason);
        return with(answer, header::CONNECTION, "close");
    }
    let hosts = request.headers.get_all(header::HOST).iter().count();
    if hosts > 1 || hosts == 0 && request.version == Version::HTTP_11 {
        return refuse(
            Refusal::Malformed,
            StatusCode::BAD_REQUEST,
            "send one Host header",
        );
    }
    // Probes have no password to give, and learn nothing about the host. Under a rate limit they
    // would take the scraper's tokens, or fail and have a healthy exporter restarted.
    if !is_probe {
        // Before the password, so that the limit holds for guesses too.
        if let Err(seconds) = server.access.take_token() {
            let reason = "too many requests; see rate_limit in --web.config.file";
            let mut answer = refuse(Refusal::RateLimit, StatusCode::TOO_MANY_REQUESTS, reason);
            answer
                .headers_mut()
                .insert(header::RETRY_AFTER, seconds.into());
            return answer;
        }
        let challenge = |answer| with(answer, header::WWW_AUTHENTICATE, "Basic realm=\"cgstat\"");
        let unauthorized = StatusCode::UNAUTHORIZED;
        match rules
            .check_password(client.peer.ip(), &request.headers)
            .await
        {
            Verdict::Right => {}
            Verdict::Missing => return challenge(message(unauthorized, "a password is needed")),
            Verdict::Wrong => {
                return challenge(refuse(
                    Refusal::Password,
                    unauthorized,
                    "wrong user or password",
                ));
            }
            Verdict::Busy => {
                let reason = "too many passwords are waiting to be checked";
                let answer = refuse(Refusal::Password, StatusCode::TOO_MANY_REQUESTS, reason);
                return with(answer, header::RETRY_AFTER, "1");
            }
        }
    }

    let Some(route) = route else {
        let hint = format!("not found; metrics are at {}", server.paths.metrics);
        return message(StatusCode::NOT_FOUND, hint);
    };
    if !matches!(request.method, Method::GET | Method::HEAD) {
        let answer = message(
            StatusCode::METHOD_NOT_ALLOWED,
            "only GET and HEAD are allowed",
        );
        return with(answer, header::ALLOW, "GET, HEAD");
    }
    client.connection.note_collecting();
    let answered = match route {
        Route::Metrics => metrics(server, request).await,
        Route::Status => status_page(server, request).await,
        Route::Health => return health(server),
    };
    answered.unwrap_or_else(|failure| {
        refuse(
            Refusal::Collection,
            StatusCode::SERVICE_UNAVAILABLE,
            &failure.to_string(),
        )
    })
}

async fn metrics(server: &Server, request: &Request) -> Result<Answer, Failure> {
    let deadline = headers::deadline(&request.headers);
    let answer = match headers::encoding(&request.headers) {
        Some(Encoding::Gzip) => {
            let (collection, body) = server.flight.gzip(deadline).await?;
            let content = Content::Gzip(collection, body);
            with(
                ok(content, expose::CONTENT_TYPE),
                header::CONTENT_ENCODING,
                "gzip",
            )
        }
        Some(Encoding::Identity) => {
            let (collection, snapshot) = server.flight.snapshot(deadline).await?;
            ok(Content::Text(collection, snapshot), expose::CONTENT_TYPE)
        }
        None => message(
            StatusCode::NOT_ACCEPTABLE,
            "the encodings are gzip and identity",
        ),
    };
    Ok(with(answer, header::VARY, "Accept-Encoding"))
}

async fn status_page(server: &Server, request: &Request) -> Result<Answer, Failure> {
    let setting = Setting {
        metrics_path: &server.paths.metrics,
        health_path: &server.paths.health,
        refresh: status::refresh(server.access.token_interval()),
    };
    let deadline = headers::deadline(&request.headers);
    let (collection, page) = server.pages.get(&server.flight, deadline, setting).await?;
    let mut answer = ok(Content::Page(collection, page), "text/html; charset=utf-8");
    let policy = status::content_security_policy();
    (answer.headers_mut()).extend(policy.map(|it| (header::CONTENT_SECURITY_POLICY, it)));
    Ok(with(answer, header::CACHE_CONTROL, "no-store"))
}

fn health(server: &Server) -> Answer {
    match server.flight.health() {
        Ok(()) => ok(Content::Message("ok".into()), PLAIN_TEXT),
        Err(failure) => message(StatusCode::SERVICE_UNAVAILABLE, failure),
    }
}

fn ok(content: Content, content_type: &'static str) -> Answer {
    let answer = with(Response::new(content), header::CONTENT_TYPE, content_type);
    with(answer, header::X_CONTENT_TYPE_OPTIONS, "nosniff")
}

fn message(status: StatusCode, text: impl Display) -> Answer {
    let mut answer = ok(Content::Message(format!("{text}\n")), PLAIN_TEXT);
    *answer.status_mut() = status;
    answer
}

fn with(mut answer: Answer, name: HeaderName, value: &'static str) -> Answer {
    answer
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
    answer
}
