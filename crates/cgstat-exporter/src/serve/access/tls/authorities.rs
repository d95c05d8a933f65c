//! The certificates of `client_ca_file`, and whom they vouch for.

use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use rustls::{CertificateError, DistinguishedName};
use webpki::{EndEntityCert, Error, KeyUsage, VerifiedPath};

use super::certificate::Certificate;
use super::failure::because;
use super::pem::Pem;
use crate::serve::access::Warnings;

#[derive(Debug, Default)]
pub struct Authorities(Vec<Listed>);

#[derive(Debug)]
struct Listed {
    bytes: CertificateDer<'static>,
    certificate: Certificate,
    anchor: TrustAnchor<'static>,
}

impl Listed {
    fn new(bytes: CertificateDer<'static>) -> Option<Self> {
        Some(Self {
            certificate: Certificate::parse(&bytes).ok()?,
            anchor: webpki::anchor_from_trusted_cert(&bytes).ok()?.to_owned(),
            bytes,
        })
    }

    /// webpki takes any anchor for an authority, for ever.
    fn may_issue(&self, now: UnixTime) -> bool {
        self.certificate.is_authority && self.certificate.check_use(now).is_ok()
    }
}

impl Authorities {
    pub fn new(pem: &Pem, warnings: &mut Warnings) -> Result<Self, String> {
        let certificates = pem.certificates()?;
        let (source, count) = (&pem.source, certificates.len());
        let listed: Vec<_> = certificates.into_iter().filter_map(Listed::new).collect();
        if listed.len() < count {
            let damaged = count - listed.len();
            let problem =
                format!("{source}: {damaged} of {count} certificates are damaged; copy them again");
            if listed.is_empty() {
                return Err(problem);
            }
            warnings.push(problem);
        }
        let barren = listed
            .iter()
            .filter(|it| !it.certificate.is_leaf && !it.may_issue(UnixTime::now()));
        if let count @ 1.. = barren.count() {
            warnings.push(format!(
                "{source}: {count} of its certificates can vouch for no other, being out of date, \
                 no authority (CA:TRUE) or not for clients; renew any that issued a client's"
            ));
        }
        Ok(Self(listed))
    }

    pub fn subjects(&self) -> Vec<DistinguishedName> {
        let subject = |it: &Listed| DistinguishedName::in_sequence(&it.anchor.subject);
        self.0.iter().map(subject).collect()
    }

    /// `leaf` is `bytes`, parsed.
    pub fn verify(
        &self,
        (leaf, bytes): (&Certificate, &CertificateDer<'_>),
        intermediates: &[CertificateDer<'_>],
        algorithms: &[&dyn SignatureVerificationAlgorithm],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        leaf.check_use(now)?;
        if self.0.iter().any(|listed| listed.bytes == *bytes) {
            return leaf.check_extensions();
        }
        let issuers = || self.0.iter().filter(|listed| listed.may_issue(now));
        let anchors: Vec<_> = issuers().map(|listed| listed.anchor.clone()).collect();
        // webpki looks neither at an anchor's path length nor at an intermediate's key usage.
        let check_path = |path: &VerifiedPath<'_>| {
            let length = path.intermediate_certificates().count();
            let allows_it = |listed: &Listed| {
                listed.anchor == *path.anchor()
                    && (listed.certificate.max_intermediates).is_none_or(|most| length <= most)
            };
            let mut between = path.intermediate_certificates();
            let may_sign =
                between.all(|it| Certificate::parse(&it.der()).is_ok_and(|it| it.is_authority));
            match (issuers().any(allows_it), may_sign) {
                (false, _) => Err(Error::PathLenConstraintViolated),
                (_, false) => Err(Error::EndEntityUsedAsCa),
                _ => Ok(()),
            }
        };
        let chained = EndEntityCert::try_from(bytes).and_then(|leaf| {
            let usage = KeyUsage::client_auth();
            leaf.verify_for_usage(
                algorithms,
                &anchors,
                intermediates,
                now,
                usage,
                None,
                Some(&check_path),
            )
            .map(drop)
        });
        match chained {
            Ok(()) => Ok(()),
            // Common openssl recipes make such certificates. Go takes them, and webpki does not.
            Err(
                Error::UnsupportedCertVersion
                | Error::CaUsedAsEndEntity
                | Error::RequiredEkuNotFoundContext(_),
            ) if issuers().any(|issuer| {
                issuer.anchor.name_constraints.is_none()
                    && leaf.is_signed_by(&issuer.certificate, algorithms)
            }) =>
            {
                leaf.check_extensions()
            }
            Err(error) => Err(self.explain(error, leaf, intermediates, now)),
        }
    }

    fn explain(
        &self,
        error: Error,
        leaf: &Certificate,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> CertificateError {
        let named = || (self.0.iter()).filter(|listed| leaf.names_as_issuer(&listed.certificate));
        match named().next() {
            None if intermediates.is_empty() => return CertificateError::UnknownIssuer,
            Some(_) if !named().any(|listed| listed.may_issue(now)) => {
                return because(
                    "is not itself in client_ca_file, and its issuer there is out of date, is no \
                     authority (CA:TRUE) or may not issue for clients; renew that file",
                );
            }
            _ => {}
        }
        because(match error {
            Error::UnknownIssuer => return CertificateError::UnknownIssuer,
            Error::UnsupportedCriticalExtension => {
                return CertificateError::UnhandledCriticalExtension;
            }
            Error::UnsupportedCertVersion | Error::CaUsedAsEndEntity => {
                "is of version 1 or marked CA:TRUE, and not signed directly by an authority of \
                 client_ca_file that has no name constraints; issue one of version 3, with \
                 openssl x509 -req -extfile FILE and basicConstraints=CA:FALSE in FILE"
            }
            Error::CertExpired { .. } | Error::CertNotValidYet { .. } => {
                "comes with an intermediate certificate that is out of date; renew that one"
            }
            Error::RequiredEkuNotFoundContext(_) => {
                "or an intermediate one lacks extendedKeyUsage=clientAuth; issue it with that"
            }
            Error::NameConstraintViolation => {
                "has a name that its authority may not issue; issue it for a permitted name"
            }
            Error::InvalidSignatureForPublicKey => {
                "was not signed by the authority of that name in client_ca_file; \
                 if the authority was made anew, issue the certificate again"
            }
            Error::UnsupportedSignatureAlgorithmContext(_)
            | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
                "is signed in a way that is not supported; sign it with SHA-256 or SHA-384, by an \
                 authority with RSA of 2048 bits or more, ECDSA on P-256 or P-384, or Ed25519"
            }
            _ => "has a faulty chain; openssl verify -purpose sslclient says what to mend",
        })
    }
}
