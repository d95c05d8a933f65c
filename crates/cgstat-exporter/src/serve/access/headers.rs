//! The headers that `http_server_config` adds to every response.

use std::collections::BTreeMap;

use hyper::HeaderMap;
use hyper::header::HeaderName;

/// Each with its values, or with none if it takes any text. Browsers ignore the case of both.
const ALLOWED: [(&str, &[&str]); 5] = [
    ("Content-Security-Policy", &[]),
    ("Strict-Transport-Security", &[]),
    ("X-Content-Type-Options", &["nosniff"]),
    ("X-Frame-Options", &["deny", "sameorigin"]),
    ("X-XSS-Protection", &[]),
];

pub fn parse(
    listed: &BTreeMap<String, Option<String>>,
    warnings: &mut Vec<String>,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in listed {
        let allowed = ALLOWED.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
        let (Some((_, choices)), Ok(header)) = (allowed, name.parse::<HeaderName>()) else {
            let names = ALLOWED.map(|(name, _)| name).join(", ");
            return Err(format!("headers: {name} cannot be set; these can: {names}"));
        };
        // A block of YAML ends with a line break.
        let value = value.as_deref().map(str::trim);
        let is_choice = |value: &str| {
            value.is_empty() || choices.iter().any(|it| it.eq_ignore_ascii_case(value))
        };
        if !choices.is_empty() && !value.is_some_and(is_choice) {
            // It is sent all the same, because files with such values worked with a release.
            let choices = choices.join(" or ");
            warnings.push(format!(
                "headers: browsers ignore {name} unless it is {choices}"
            ));
        }
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            // Go sends the line breaks of a long policy as spaces too.
            let value = (value.replace(['\r', '\n'], " ").parse()).map_err(|_| {
                format!("headers: {name} has a character that is not printable ASCII; remove it")
            })?;
            headers.append(header, value);
        }
    }
    Ok(headers)
}
