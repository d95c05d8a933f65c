//! The Prometheus exporter-toolkit's web configuration. A key that is not here is an error.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::UserMessageFormatter;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebConfig {
    #[serde(deserialize_with = "present")]
    pub tls_server_config: Option<TlsConfig>,
    #[serde(deserialize_with = "or_empty")]
    pub http_server_config: HttpConfig,
    #[serde(deserialize_with = "present")]
    pub basic_auth_users: Option<BTreeMap<String, Option<String>>>,
    #[serde(deserialize_with = "or_empty")]
    pub rate_limit: RateConfig,
}

/// As in Go, empty text is the same as none.
#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct TlsConfig {
    #[serde(deserialize_with = "or_empty")]
    pub cert: String,
    #[serde(deserialize_with = "or_empty")]
    pub cert_file: String,
    #[serde(deserialize_with = "or_empty")]
    pub key: String,
    #[serde(deserialize_with = "or_empty")]
    pub key_file: String,
    #[serde(deserialize_with = "or_empty")]
    pub client_ca: String,
    #[serde(deserialize_with = "or_empty")]
    pub client_ca_file: String,
    #[serde(deserialize_with = "or_empty")]
    pub client_auth_type: String,
    pub client_allowed_sans: Option<Vec<String>>,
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
    pub http2: Option<bool>,
    #[serde(deserialize_with = "or_empty")]
    pub headers: BTreeMap<String, Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RateConfig {
    pub interval: Option<Interval>,
    #[serde(deserialize_with = "whole_number")]
    pub burst: i64,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a time with its unit, such as 500ms or 2s"
)]
pub enum Interval {
    Nanoseconds(i64),
    Text(String),
}

/// A key with nothing below it may have lost its contents, which is worth a warning.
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

/// Not quoted, as the exporter-toolkit wants it.
fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a whole number without quotes")]
    enum Plain {
        Number(i64),
    }
    Ok(Option::deserialize(deserializer)?.map_or(0, |Plain::Number(number)| number))
}

/// Quoted or not.
fn boolean<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    let parse = |word: String| match word.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Ok(true),
        "false" | "no" | "n" | "off" => Ok(false),
        _ => Err(de::Error::custom("expected true or false")),
    };
    Option::deserialize(deserializer)?.map(parse).transpose()
}

impl WebConfig {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut reader = bytes;
        // It skips empty documents, which templates leave behind.
        let mut documents = serde_saphyr::read::<_, Self>(&mut reader);
        let mut next = || {
            documents
                .next()
                .transpose()
                .map_err(|error| explain(&error, bytes))
        };
        match (next()?, next()?) {
            (config, None) => Ok(config.unwrap_or_default()),
            _ => Err("it holds a second YAML document; remove the --- between them".into()),
        }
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
        .render_with_formatter(&UserMessageFormatter)
        .replace("mapping start", "lines of the form `key: value`")
        .replace("sequence start", "a list, such as [a, b],");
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
