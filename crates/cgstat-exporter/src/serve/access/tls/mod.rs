//! The server's side of TLS, as `tls_server_config` asks for it.

mod algorithms;
mod authorities;
mod certificate;
mod clients;
mod failure;
mod pem;

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::Warnings;
use super::demands::Demands;
use super::file::TlsConfig;
use crate::serve::socket::Socket;
use clients::Verifier;
use pem::{Pem, ReadFile};

pub struct Tls {
    acceptor: TlsAcceptor,
    pub demands: Demands,
    pub has_authorities: bool,
}

impl Tls {
    /// `http2` is that key of `http_server_config`.
    pub(super) fn new(
        config: &TlsConfig,
        http2: Option<bool>,
        read: &mut ReadFile<'_>,
        warnings: &mut Warnings,
    ) -> Result<Self, String> {
        let mut pem = |key, text, file| Pem::read(key, text, file, read, warnings);
        let chain = pem("cert", &config.cert, &config.cert_file)?
            .ok_or("tls_server_config lacks cert_file; name the server's certificate there")?;
        let key = pem("key", &config.key, &config.key_file)?
            .ok_or("tls_server_config lacks key_file; name the certificate's key there")?;
        let authorities = pem("client_ca", &config.client_ca, &config.client_ca_file)?;

        let provider = algorithms::provider(config, warnings)?;
        let identity = identity(chain.certificates()?, key.private_key()?, &provider)?;
        let versions = algorithms::versions(config, &provider, &*identity.key, warnings)?;
        let lacks_authorities = authorities.is_none();
        let verifier = Verifier::new(config, authorities, &provider, warnings)?;
        // The toolkit's default is true. Version 0.1.0 took any suites, and files written for it
        // must keep working, but none of those asks for certificates without naming authorities.
        let http2 = http2.or((verifier.is_some() && lacks_authorities).then_some(true));
        algorithms::check_for_http2(config, http2, warnings)?;
        let has_authorities = verifier.as_ref().is_some_and(Verifier::has_authorities);
        let demands = verifier.as_ref().map(Verifier::demands).unwrap_or_default();

        let builder = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&versions)
            .map_err(|_| "cipher_suites and curve_preferences do not go together; remove one")?;
        let resolver = Arc::new(SingleCertAndKey::from(identity));
        let mut server = match verifier {
            None => builder.with_no_client_auth().with_cert_resolver(resolver),
            Some(verifier) => {
                let builder = builder.with_client_cert_verifier(Arc::new(verifier));
                let mut server = builder.with_cert_resolver(resolver);
                // A resumed session shows no certificate, so it would outlive an expired one.
                server.session_storage = Arc::new(NoServerSessionStorage {});
                server.send_tls13_tickets = 0;
                server
            }
        };
        server.ignore_client_order = config.prefer_server_cipher_suites.unwrap_or(true);
        server.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(Self {
            acceptor: Arc::new(server).into(),
            demands,
            has_authorities,
        })
    }

    pub async fn accept(&self, socket: Socket) -> Result<TlsStream<Socket>, String> {
        let accepted = self.acceptor.accept(socket).await;
        accepted.map_err(|error| failure::explain(&error))
    }
}

/// Pairs the two itself, because rustls does so only for a certificate of version 3.
fn identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, String> {
    let key = provider.key_provider.load_private_key(key).map_err(|_| {
        "key_file holds a key that is damaged or not supported; \
         use RSA of 2048, 3072 or 4096 bits, ECDSA on P-256 or P-384, or Ed25519"
    })?;
    let leaf = (chain.first())
        .and_then(|leaf| webpki::anchor_from_trusted_cert(leaf).ok())
        .ok_or("the first certificate of cert_file is damaged; copy or issue it again")?;
    if key.public_key() != Some(webpki::spki_for_anchor(&leaf)) {
        return Err("cert_file and key_file are not a usable pair: \
                    the key must be that of the first certificate in cert_file"
            .into());
    }
    Ok(CertifiedKey::new(chain, key))
}
