//! What an X.509 certificate says, whatever its version.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use x509_cert::certificate::{CertificateInner, Raw, Version};
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_CLIENT_AUTH};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{self, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, CertificatePolicies, ExtendedKeyUsage, KeyUsage, SubjectAltName,
};
use x509_cert::time::Time;

/// The extensions that a client's certificate may mark as critical.
const UNDERSTOOD: [ObjectIdentifier; 5] = [
    BasicConstraints::OID,
    CertificatePolicies::OID,
    ExtendedKeyUsage::OID,
    KeyUsage::OID,
    SubjectAltName::OID,
];

#[derive(Debug)]
pub struct Certificate {
    /// `Raw` lets in what authorities issue against the rules, such as long serial numbers.
    parsed: CertificateInner<Raw>,
    pub public_key: SubjectPublicKeyInfoDer<'static>,
    /// Its key may sign other certificates.
    pub is_authority: bool,
    /// How many authorities may stand between it and a client.
    pub max_intermediates: Option<usize>,
    /// It says `CA:FALSE`, so it is meant to stand for itself alone.
    pub is_leaf: bool,
    is_for_clients: bool,
}

impl Certificate {
    pub fn parse(bytes: &[u8]) -> Result<Self, CertificateError> {
        Self::decode(bytes).map_err(|_| CertificateError::BadEncoding)
    }

    fn decode(bytes: &[u8]) -> der::Result<Self> {
        let parsed = CertificateInner::<Raw>::from_der(bytes)?;
        let body = parsed.tbs_certificate();
        let constraints = body.get_extension::<BasicConstraints>()?.map(|(_, it)| it);
        // Before version 3 a certificate had no way to say so, and only a root is believed.
        let is_old_root = body.version() != Version::V3 && body.issuer() == body.subject();
        let is_ca = constraints.as_ref().map_or(is_old_root, |it| it.ca);
        let may_sign = (body.get_extension::<KeyUsage>()?).is_none_or(|(_, it)| it.key_cert_sign());
        let is_for_clients = (body.get_extension::<ExtendedKeyUsage>()?).is_none_or(|(_, it)| {
            it.0.contains(&ID_KP_CLIENT_AUTH) || it.0.contains(&ANY_EXTENDED_KEY_USAGE)
        });
        Ok(Self {
            public_key: body.subject_public_key_info().to_der()?.into(),
            is_authority: is_ca && may_sign,
            is_leaf: constraints.is_some() && !is_ca,
            max_intermediates: constraints
                .and_then(|it| it.path_len_constraint)
                .map(usize::from),
            is_for_clients,
            parsed,
        })
    }

    /// Checks its dates, and that it is not meant for other purposes only.
    pub fn check_use(&self, time: UnixTime) -> Result<(), CertificateError> {
        let unix = |time: Time| UnixTime::since_unix_epoch(time.to_unix_duration());
        let validity = self.parsed.tbs_certificate().validity();
        let (not_before, not_after) = (unix(validity.not_before), unix(validity.not_after));
        if time < not_before {
            Err(CertificateError::NotValidYetContext { time, not_before })
        } else if time > not_after {
            Err(CertificateError::ExpiredContext { time, not_after })
        } else if !self.is_for_clients {
            Err(CertificateError::InvalidPurpose)
        } else {
            Ok(())
        }
    }

    pub fn check_extensions(&self) -> Result<(), CertificateError> {
        let mut extensions = self
            .parsed
            .tbs_certificate()
            .extensions()
            .into_iter()
            .flatten();
        match extensions.any(|it| it.critical && !UNDERSTOOD.contains(&it.extn_id)) {
            true => Err(CertificateError::UnhandledCriticalExtension),
            false => Ok(()),
        }
    }

    /// Whether `wanted` holds one of its subject alternative names. It compares exactly: a
    /// certificate for `*.example` is not one for `a.example`.
    pub fn has_name_in(&self, wanted: &[String]) -> bool {
        let is_wanted = |name: &GeneralName| match name {
            GeneralName::DnsName(text)
            | GeneralName::Rfc822Name(text)
            | GeneralName::UniformResourceIdentifier(text) => {
                wanted.iter().any(|it| it == text.as_str())
            }
            GeneralName::IpAddress(bytes) => wanted.iter().any(|it| match it.parse() {
                Ok(IpAddr::V4(ip)) => ip.octets() == bytes.as_bytes(),
                Ok(IpAddr::V6(ip)) => ip.octets() == bytes.as_bytes(),
                Err(_) => false,
            }),
            _ => false,
        };
        let names = self
            .parsed
            .tbs_certificate()
            .get_extension::<SubjectAltName>();
        matches!(names, Ok(Some((_, names))) if names.0.iter().any(is_wanted))
    }

    /// It only compares names. Anyone can write any issuer's.
    pub fn names_as_issuer(&self, issuer: &Self) -> bool {
        self.parsed.tbs_certificate().issuer() == issuer.parsed.tbs_certificate().subject()
    }

    pub fn is_signed_by(
        &self,
        issuer: &Self,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> bool {
        let body = self.parsed.tbs_certificate();
        let (Ok(message), Ok(named), Some(signature)) = (
            body.to_der(),
            body.signature().to_der(),
            self.parsed.signature().as_bytes(),
        ) else {
            return false;
        };
        let is_named = |algorithm: &dyn SignatureVerificationAlgorithm| {
            AnyRef::from_der(&named).is_ok_and(|it| *it.value() == *algorithm.signature_alg_id())
        };
        self.names_as_issuer(issuer)
            && (algorithms.iter())
                .any(|&it| is_named(it) && issuer.verifies(it, &message, signature))
    }

    /// Whether its key made `signature`.
    pub fn verifies(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        webpki::RawPublicKeyEntity::try_from(&self.public_key)
            .and_then(|key| key.verify_signature(algorithm, message, signature))
            .is_ok()
    }
}
