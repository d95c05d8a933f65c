//! Versions, cipher suites and curves: of those that the configuration lists, the ones we have.

use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::sign::SigningKey;
use rustls::{NamedGroup, SupportedCipherSuite, SupportedProtocolVersion, version};

use crate::serve::access::Warnings;
use crate::serve::access::file::TlsConfig;

/// The exporter-toolkit has these too. It refuses any other name that rustls does not know.
const CBC_SUITES: [&str; 4] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
];
/// HTTP/2 over TLS 1.2 needs one of them.
const HTTP2_SUITES: [&str; 2] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
];
const CURVES: &str = "X25519, CurveP256 or CurveP384";

pub fn provider(config: &TlsConfig, warnings: &mut Warnings) -> Result<CryptoProvider, String> {
    #[allow(
        deprecated,
        reason = "post-quantum key exchange would bring a large C library"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    if !config.cipher_suites.is_empty() {
        provider.cipher_suites = suites(&config.cipher_suites, &provider, warnings)?;
    }
    if !config.curve_preferences.is_empty() {
        provider.kx_groups = curves(&config.curve_preferences, &provider, warnings)?;
    }
    Ok(provider)
}

fn suites(
    names: &[String],
    provider: &CryptoProvider,
    warnings: &mut Warnings,
) -> Result<Vec<SupportedCipherSuite>, String> {
    let all = || provider.cipher_suites.iter().copied();
    // As in Go, the list does not restrict TLS 1.3.
    let mut suites: Vec<_> = all().filter(|suite| suite.tls13().is_some()).collect();
    let mut lacking = Vec::new();
    for name in names {
        let is_named = |suite: &SupportedCipherSuite| {
            (suite.suite().as_str()).is_some_and(|it| it.replace("TLS13_", "TLS_") == *name)
        };
        match all().find(is_named) {
            Some(suite) if suites.contains(&suite) => {}
            Some(suite) => suites.push(suite),
            None if CBC_SUITES.contains(&name.as_str()) => lacking.push(name.as_str()),
            None => {
                return Err(format!(
                    "cipher_suites: {name} is unknown or insecure; \
                     list TLS_ECDHE_* suites with GCM or CHACHA20, such as {}",
                    HTTP2_SUITES[1]
                ));
            }
        }
    }
    if !lacking.is_empty() {
        warnings.push(format!(
            "cipher_suites: not supported, and left out: {}",
            lacking.join(", ")
        ));
    }
    Ok(suites)
}

fn curves(
    names: &[String],
    provider: &CryptoProvider,
    warnings: &mut Warnings,
) -> Result<Vec<&'static dyn SupportedKxGroup>, String> {
    let mut curves = Vec::new();
    for name in names {
        let wanted = match name.as_str() {
            "CurveP256" => NamedGroup::secp256r1,
            "CurveP384" => NamedGroup::secp384r1,
            "CurveP521" => NamedGroup::secp521r1,
            "X25519" => NamedGroup::X25519,
            _ => {
                return Err(format!(
                    "curve_preferences: {name} is unknown; use {CURVES}"
                ));
            }
        };
        match provider.kx_groups.iter().find(|it| it.name() == wanted) {
            Some(&curve) => curves.push(curve),
            None => warnings.push(format!(
                "curve_preferences: not supported, and left out: {name}"
            )),
        }
    }
    if curves.is_empty() {
        let listed = names.join(", ");
        return Err(format!(
            "curve_preferences: {listed} is not supported; add {CURVES}"
        ));
    }
    Ok(curves)
}

/// Those that the configuration allows, and in which `key` can complete a handshake.
pub fn versions(
    config: &TlsConfig,
    provider: &CryptoProvider,
    key: &dyn SigningKey,
    warnings: &mut Warnings,
) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minor = |key, name: &Option<String>, default| match name.as_deref() {
        None => Ok(default),
        Some(name) => (["TLS10", "TLS11", "TLS12", "TLS13"]
            .iter()
            .position(|it| *it == name))
        .ok_or_else(|| format!("{key}: expected TLS12 or TLS13, found {name}")),
    };
    let allowed = minor("min_version", &config.min_version, 2)?
        ..=minor("max_version", &config.max_version, 3)?;
    let (usable, unusable): (Vec<_>, Vec<_>) = [(2, &version::TLS12), (3, &version::TLS13)]
        .into_iter()
        .filter_map(|(minor, version)| allowed.contains(&minor).then_some(version))
        .partition(|version| {
            provider.cipher_suites.iter().any(|suite| {
                suite.version() == *version && suite.usable_for_signature_algorithm(key.algorithm())
            })
        });
    if !unusable.is_empty() {
        let is_rsa = key.algorithm() == rustls::SignatureAlgorithm::RSA;
        let problem = format!(
            "cipher_suites: no supported suite for TLS 1.2 suits the kind of key in key_file; add {}",
            HTTP2_SUITES[usize::from(is_rsa)]
        );
        if usable.is_empty() {
            return Err(problem);
        }
        warnings.push(format!("{problem}, or only TLS 1.3 is spoken"));
    }
    if usable.is_empty() {
        return Err(
            "min_version and max_version allow neither TLS12 nor TLS13, \
                    and nothing older is supported; raise or remove max_version"
                .into(),
        );
    }
    Ok(usable)
}

/// The exporter-toolkit refuses suites that HTTP/2 forbids, unless `http2` is false. We speak no
/// HTTP/2, so a file that does not ask for it gets only a warning.
pub fn check_for_http2(
    config: &TlsConfig,
    http2: Option<bool>,
    warnings: &mut Warnings,
) -> Result<(), String> {
    let suites = &config.cipher_suites;
    if suites.is_empty()
        || config.min_version.as_deref() == Some("TLS13")
        || suites.iter().any(|it| HTTP2_SUITES.contains(&it.as_str()))
    {
        return Ok(());
    }
    let problem = format!(
        "cipher_suites lacks what HTTP/2 needs; add {}, or set http2 to false",
        HTTP2_SUITES.join(" or ")
    );
    match http2 {
        Some(true) => return Err(problem),
        None => warnings.push(format!("other exporters refuse this file: {problem}")),
        Some(false) => {}
    }
    Ok(())
}
