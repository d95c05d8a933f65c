//! What `client_auth_type` and `client_allowed_sans` ask of a client.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::authorities::Authorities;
use super::certificate::Certificate;
use super::failure::because;
use super::pem::Pem;
use crate::serve::access::Warnings;
use crate::serve::access::demands::Demands;
use crate::serve::access::file::TlsConfig;

/// Whatever else it asks, a client that shows a certificate must prove that it has the key.
#[derive(Debug)]
pub struct Verifier {
    is_required: bool,
    /// `None` if any certificate will do.
    authorities: Option<Authorities>,
    /// They help a client to choose among its certificates.
    subjects: Vec<DistinguishedName>,
    allowed_names: Option<Vec<String>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// `None` if clients are not asked for a certificate.
    pub fn new(
        config: &TlsConfig,
        authorities: Option<Pem>,
        provider: &CryptoProvider,
        warnings: &mut Warnings,
    ) -> Result<Option<Self>, String> {
        let (kind, names) = (&*config.client_auth_type, &config.client_allowed_sans);
        let (is_required, is_verified) = match kind {
            "" | "NoClientCert" => match &authorities {
                Some(Pem { source, .. }) => {
                    return Err(format!(
                        "{source} does nothing without a client_auth_type; \
                         set that to RequireAndVerifyClientCert"
                    ));
                }
                None if names.as_ref().is_none_or(Vec::is_empty) => return Ok(None),
                // The exporter-toolkit ignores the names here, which protects less than was asked.
                None => (true, false),
            },
            "RequestClientCert" => (false, false),
            "RequireAnyClientCert" | "RequireClientCert" => (true, false),
            "VerifyClientCertIfGiven" => (false, true),
            "RequireAndVerifyClientCert" => (true, true),
            _ => {
                return Err(format!(
                    "client_auth_type: {kind} is unknown; use RequireAndVerifyClientCert, \
                     VerifyClientCertIfGiven, RequireAnyClientCert, RequestClientCert or NoClientCert"
                ));
            }
        };
        let is_required = is_required || names.is_some();
        let mut warn_if = |is_so: bool, text: &str| warnings.extend(is_so.then(|| text.into()));
        warn_if(
            is_required && !is_verified,
            "clients need a certificate, but one that they made themselves will do; to check it, \
             set client_auth_type to RequireAndVerifyClientCert and give client_ca_file",
        );
        // Go trusts the system's authorities then, and so whoever has a certificate for a web site.
        warn_if(
            is_verified && authorities.is_none(),
            "without client_ca_file every client certificate is refused; name their authority there",
        );
        warn_if(
            names.as_ref().is_some_and(Vec::is_empty),
            "client_allowed_sans is an empty list, so every client is refused; fill or remove it",
        );
        let authorities = authorities.map(|pem| Authorities::new(&pem, warnings));
        let authorities = authorities.transpose()?.unwrap_or_default();
        Ok(Some(Self {
            is_required,
            subjects: authorities.subjects(),
            authorities: is_verified.then_some(authorities),
            allowed_names: names.clone(),
            algorithms: provider.signature_verification_algorithms,
        }))
    }

    pub fn has_authorities(&self) -> bool {
        self.authorities.is_some() && !self.subjects.is_empty()
    }

    pub fn demands(&self) -> Demands {
        Demands {
            certificate: self.is_required,
            trusted_certificate: self.is_required && self.authorities.is_some(),
            listed_name: self.allowed_names.is_some(),
        }
    }
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    fn verify_client_cert(
        &self,
        bytes: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let leaf = Certificate::parse(bytes)?;
        if let Some(authorities) = &self.authorities {
            authorities.verify((&leaf, bytes), intermediates, self.algorithms.all, now)?;
        }
        match &self.allowed_names {
            Some(names) if !leaf.has_name_in(names) => Err(because(
                "has no subject alternative name that client_allowed_sans lists; add one there",
            )
            .into()),
            _ => Ok(ClientCertVerified::assertion()),
        }
    }

    // rustls has functions for these two, but they refuse a certificate of version 1.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        bytes: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let leaf = Certificate::parse(bytes)?;
        (self.algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|&algorithm| leaf.verifies(algorithm, message, signed.signature()))
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        bytes: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = Certificate::parse(bytes)?.public_key;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
            .map_err(|_| CertificateError::BadSignature.into())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
