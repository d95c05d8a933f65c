//! TLS, and the certificates of clients.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{NamedGroup, RootCertStore, ServerConfig, SupportedProtocolVersion, version};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::file::TlsConfig;
use crate::serve::socket::Socket;

type ReadFile<'a> = dyn FnMut(&Path) -> Result<Vec<u8>, String> + 'a;

pub struct Tls {
    acceptor: TlsAcceptor,
    needs_certificate: bool,
    /// When not empty, a client's certificate needs one of these subject alternative names.
    allowed_names: Vec<String>,
}

impl Tls {
    pub(super) fn new(config: &TlsConfig, read: &mut ReadFile<'_>) -> Result<Self, String> {
        let mut pem = |key: &str, text: &Option<String>, file: Option<&Path>| {
            let text = text.as_deref().filter(|text| !text.is_empty());
            let bytes = match (text, file.filter(|file| !file.as_os_str().is_empty())) {
                (None, None) => return Ok(None),
                (Some(text), None) => text.into(),
                // An error would quote the path, and with it a private key.
                (None, Some(file)) if file.to_string_lossy().contains("-----") => {
                    return Err(format!(
                        "{key}_file takes a path; PEM text belongs under {key}"
                    ));
                }
                (None, Some(file)) => read(file).map_err(|error| format!("{key}_file: {error}"))?,
                (Some(_), Some(_)) => return Err(format!("give {key} or {key}_file, not both")),
            };
            Ok(Some(
                bytes
                    .strip_prefix("\u{feff}".as_bytes())
                    .unwrap_or(&bytes)
                    .to_vec(),
            ))
        };
        let chain = pem("cert", &config.cert, config.cert_file.as_deref())?;
        let chain = certificates(
            "cert_file",
            &chain.ok_or("tls_server_config lacks cert_file")?,
        )?;
        let key = pem("key", &config.key, config.key_file.as_deref())?;
        let key = PrivateKeyDer::from_pem_slice(&key.ok_or("tls_server_config lacks key_file")?)
            .map_err(|_| "key_file holds no unencrypted private key in PEM form")?;
        let authorities = pem(
            "client_ca",
            &config.client_ca,
            config.client_ca_file.as_deref(),
        )?;

        let provider = Arc::new(provider(config)?);
        let verifier = client_verifier(config, authorities, provider.clone())?;
        let needs_certificate = verifier.client_auth_mandatory();
        if !config.client_allowed_sans.is_empty() && !needs_certificate {
            return Err("client_allowed_sans needs RequireAndVerifyClientCert".into());
        }
        if let Some(name) = config
            .client_allowed_sans
            .iter()
            .find(|name| is_email(name))
        {
            return Err(format!(
                "client_allowed_sans: {name}: e-mail addresses are not supported"
            ));
        }
        let versions = versions(config)?;
        if !can_sign(&provider, &versions, &key) {
            return Err("cipher_suites: none of them suits the kind of key in key_file".into());
        }
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(|error| format!("cipher_suites: {error}"))?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .map_err(|error| format!("cert_file and key_file are not a usable pair: {error}"))?;
        server.ignore_client_order = config.prefer_server_cipher_suites.unwrap_or(true);
        server.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(Self {
            acceptor: Arc::new(server).into(),
            needs_certificate,
            allowed_names: config.client_allowed_sans.clone(),
        })
    }

    pub(super) fn needs_certificate(&self) -> bool {
        self.needs_certificate
    }

    pub(super) fn needs_listed_name(&self) -> bool {
        !self.allowed_names.is_empty()
    }

    pub async fn accept(&self, socket: Socket) -> io::Result<TlsStream<Socket>> {
        let stream = self.acceptor.accept(socket).await?;
        let presented = stream
            .get_ref()
            .1
            .peer_certificates()
            .and_then(<[_]>::first);
        let is_presented = |name: &String| presented.is_some_and(|leaf| has_name(leaf, name));
        if self.allowed_names.is_empty() || self.allowed_names.iter().any(is_presented) {
            Ok(stream)
        } else {
            Err(io::Error::other(
                "the certificate has none of client_allowed_sans",
            ))
        }
    }
}

/// Whether any handshake can succeed. A key that cannot be loaded is reported later.
fn can_sign(
    provider: &CryptoProvider,
    versions: &[&SupportedProtocolVersion],
    key: &PrivateKeyDer<'_>,
) -> bool {
    let Ok(key) = provider.key_provider.load_private_key(key.clone_key()) else {
        return true;
    };
    provider.cipher_suites.iter().any(|suite| {
        versions.contains(&suite.version()) && suite.usable_for_signature_algorithm(key.algorithm())
    })
}

fn is_email(name: &str) -> bool {
    name.contains('@') && !name.contains(':')
}

/// Compares exactly: a certificate for `*.example` is not one for `a.example`.
fn has_name(certificate: &CertificateDer<'_>, name: &str) -> bool {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else {
        return false;
    };
    match ServerName::try_from(name) {
        Ok(ip @ ServerName::IpAddress(_)) => {
            certificate.verify_is_valid_for_subject_name(&ip).is_ok()
        }
        _ => (certificate
            .valid_dns_names()
            .chain(certificate.valid_uri_names()))
        .any(|listed| listed == name),
    }
}

fn certificates(key: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!("{key} does not hold certificates in PEM form")),
    }
}

fn client_verifier(
    config: &TlsConfig,
    authorities: Option<Vec<u8>>,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, String> {
    let is_required = match config.client_auth_type.as_deref().unwrap_or_default() {
        "" | "NoClientCert" if authorities.is_some() => {
            return Err("client_ca_file does nothing without a client_auth_type".into());
        }
        "" | "NoClientCert" => return Ok(WebPkiClientVerifier::no_client_auth()),
        "VerifyClientCertIfGiven" => false,
        "RequireAndVerifyClientCert" => true,
        other => {
            return Err(format!(
                "client_auth_type: {other} is not supported; \
                 use RequireAndVerifyClientCert, VerifyClientCertIfGiven or NoClientCert"
            ));
        }
    };
    let authorities = authorities.ok_or("client_auth_type needs client_ca_file")?;
    let mut roots = RootCertStore::empty();
    for authority in certificates("client_ca_file", &authorities)? {
        roots
            .add(authority)
            .map_err(|error| format!("client_ca_file: {error}"))?;
    }
    let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    if !is_required {
        verifier = verifier.allow_unauthenticated();
    }
    verifier
        .build()
        .map_err(|error| format!("client_ca_file: {error}"))
}

fn versions(config: &TlsConfig) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minor = |key, name: &Option<String>, default| match name.as_deref() {
        None => Ok(default),
        Some(name) => (["TLS10", "TLS11", "TLS12", "TLS13"]
            .iter()
            .position(|it| *it == name))
        .ok_or_else(|| format!("{key}: expected TLS12 or TLS13, found {name}")),
    };
    let allowed = minor("min_version", &config.min_version, 2)?
        ..=minor("max_version", &config.max_version, 3)?;
    let versions: Vec<_> = [(2, &version::TLS12), (3, &version::TLS13)]
        .into_iter()
        .filter_map(|(minor, version)| allowed.contains(&minor).then_some(version))
        .collect();
    if versions.is_empty() {
        return Err("min_version and max_version allow neither TLS12 nor TLS13".into());
    }
    Ok(versions)
}

fn provider(config: &TlsConfig) -> Result<CryptoProvider, String> {
    #[allow(
        deprecated,
        reason = "post-quantum key exchange would bring a large C library"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    if !config.cipher_suites.is_empty() {
        let all = provider.cipher_suites.clone();
        // As in Go, the list does not restrict TLS 1.3.
        provider
            .cipher_suites
            .retain(|suite| suite.tls13().is_some());
        for name in &config.cipher_suites {
            let suite = all.iter().find(|suite| {
                suite
                    .suite()
                    .as_str()
                    .is_some_and(|it| it.replace("TLS13_", "TLS_") == *name)
            });
            let suite = suite.ok_or_else(|| format!("cipher_suites: {name} is not supported"))?;
            provider
                .cipher_suites
                .extend(suite.tls13().is_none().then_some(suite));
        }
    }
    if !config.curve_preferences.is_empty() {
        let curve = |name: &String| {
            let wanted = match name.as_str() {
                "CurveP256" => Some(NamedGroup::secp256r1),
                "CurveP384" => Some(NamedGroup::secp384r1),
                "X25519" => Some(NamedGroup::X25519),
                _ => None,
            };
            (provider
                .kx_groups
                .iter()
                .copied()
                .find(|group| Some(group.name()) == wanted))
            .ok_or_else(|| format!("curve_preferences: {name} is not supported"))
        };
        provider.kx_groups = config
            .curve_preferences
            .iter()
            .map(curve)
            .collect::<Result<_, _>>()?;
    }
    Ok(provider)
}
