//! The Prometheus exporter-toolkit's web configuration. A key that is not here is an error.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hyper::HeaderMap;
use hyper::header::{self, HeaderName};
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::UserMessageFormatter;

const ALLOWED_HEADERS: [HeaderName; 5] = [
    header::CONTENT_SECURITY_POLICY,
    header::STRICT_TRANSPORT_SECURITY,
    header::X_CONTENT_TYPE_OPTIONS,
    header::X_FRAME_OPTIONS,
    header::X_XSS_PROTECTION,
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebConfig {
    #[serde(deserialize_with = "present")]
    pub tls_server_config: Option<TlsConfig>,
    pub http_server_config: Option<HttpConfig>,
    #[serde(deserialize_with = "present")]
    pub basic_auth_users: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsConfig {
    pub cert: Option<String>,
    pub cert_file: Option<PathBuf>,
    pub key: Option<String>,
    pub key_file: Option<PathBuf>,
    pub client_ca: Option<String>,
    pub client_ca_file: Option<PathBuf>,
    pub client_auth_type: Option<String>,
    pub client_allowed_sans: Vec<String>,
    pub min_version: Option<String>,
    pub max_version: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub cipher_suites: Vec<String>,
    #[serde(deserialize_with = "boolean")]
    pub prefer_server_cipher_suites: Option<bool>,
    #[serde(deserialize_with = "or_empty")]
    pub curve_preferences: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpConfig {
    #[serde(deserialize_with = "boolean")]
    http2: Option<bool>,
    #[serde(deserialize_with = "or_empty")]
    headers: BTreeMap<String, String>,
}

/// A key with nothing below it has most likely lost its contents, and must not pass for absent.
fn present<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    or_empty(deserializer).map(Some)
}

fn or_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Quoted or not.
fn boolean<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    let parse = |word: String| match word.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(de::Error::custom("expected true or false")),
    };
    Option::deserialize(deserializer)?.map(parse).transpose()
}

impl WebConfig {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let config: Option<Self> =
            serde_saphyr::from_reader(bytes).map_err(|error| explain(&error, bytes))?;
        config.ok_or_else(|| "the file is empty; write {} to serve without protection".into())
    }
}

fn explain(error: &serde_saphyr::Error, file: &[u8]) -> String {
    let text = String::from_utf8_lossy(file);
    let line_with = |character| Some(text.lines().position(|line| line.contains(character))? + 1);
    if let Some(line) = line_with(char::REPLACEMENT_CHARACTER).filter(|_| !is_utf16(file)) {
        return format!("line {line} is not UTF-8");
    }
    // The lines around an error could hold a private key.
    let message = error
        .without_snippet()
        .render_with_formatter(&UserMessageFormatter);
    // Text copied from a web page has these, and no editor shows them.
    match line_with('\u{a0}') {
        Some(line) => format!(
            "{message}; line {line} has a no-break space, which YAML does not take for a space"
        ),
        None => message,
    }
}

fn is_utf16(file: &[u8]) -> bool {
    matches!(file, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

impl HttpConfig {
    pub fn into_headers(self) -> Result<HeaderMap, String> {
        if self.http2 == Some(true) {
            return Err("http2: only HTTP/1.1 is supported; set it to false or remove it".into());
        }
        let header = |(name, value): (String, String)| {
            let allowed = ALLOWED_HEADERS
                .into_iter()
                .find(|allowed| allowed == name.as_str());
            let allowed = allowed.ok_or_else(|| format!("headers: {name} cannot be set"))?;
            let value = value
                .parse()
                .map_err(|_| format!("headers: {name} has an invalid value"))?;
            Ok((allowed, value))
        };
        self.headers.into_iter().map(header).collect()
    }
}
