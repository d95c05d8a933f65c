//! Says in plain words why a handshake failed, and what to do about it.

use std::io;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError, Error, OtherError, PeerIncompatible};

const KEYS: &str = "RSA of 2048 bits or more, ECDSA on P-256 or P-384, or Ed25519";

/// A fault that rustls has no name for. `reason` goes on from "the client's certificate".
pub fn because(reason: &'static str) -> CertificateError {
    CertificateError::Other(OtherError(Arc::new(io::Error::other(reason))))
}

pub fn explain(error: &io::Error) -> String {
    let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) else {
        return "the client hung up during the handshake; see its log, and that it trusts \
                the authority of cert_file"
            .into();
    };
    match error {
        Error::InvalidCertificate(fault) => {
            format!("the client's certificate {}", of_certificate(fault))
        }
        Error::NoCertificatesPresented => {
            format!("the client sent no certificate; give it one, with a key of {KEYS}")
        }
        Error::AlertReceived(alert) => of_alert(*alert).into(),
        Error::PeerIncompatible(lack) => of_lack(lack).into(),
        Error::NoApplicationProtocol => {
            "the client does not offer HTTP/1.1; allow it that, since HTTP/2 is not spoken".into()
        }
        // OpenSSL's clients send their alert unencrypted.
        Error::DecryptError => "the client's answer could not be read; most likely it does not \
                                trust cert_file, so give it that certificate's authority"
            .into(),
        _ => "the client does not follow the protocol; use one that speaks TLS 1.2 or 1.3".into(),
    }
}

fn of_certificate(fault: &CertificateError) -> String {
    // X.509 has no date past the year 9999, where this would fail.
    let date = |time: &UnixTime| {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(time.as_secs()))
    };
    match fault {
        CertificateError::Other(OtherError(reason)) => reason.to_string(),
        CertificateError::ExpiredContext { not_after, .. } => {
            format!("expired at {}; renew it", date(not_after))
        }
        CertificateError::NotValidYetContext { not_before, .. } => {
            format!("is not valid before {}; check the clocks", date(not_before))
        }
        CertificateError::UnknownIssuer => {
            "comes from no authority in client_ca_file; add its authority there".into()
        }
        CertificateError::InvalidPurpose => {
            "is not meant for clients; issue it with extendedKeyUsage=clientAuth".into()
        }
        CertificateError::UnhandledCriticalExtension => {
            "has a critical extension that is not supported; issue it without".into()
        }
        CertificateError::BadSignature => {
            format!("came without proof of its key; give the client that key, which must be {KEYS}")
        }
        _ => "is damaged; issue it again".into(),
    }
}

fn of_alert(alert: AlertDescription) -> &'static str {
    match alert {
        AlertDescription::CertificateExpired => {
            "the client finds cert_file out of date; renew it, or check the clocks"
        }
        AlertDescription::UnknownCA
        | AlertDescription::BadCertificate
        | AlertDescription::CertificateUnknown
        | AlertDescription::UnsupportedCertificate => {
            "the client does not trust cert_file; give it that certificate's authority, \
             and have it ask for a name that the certificate lists"
        }
        _ => "the client broke off the handshake; its log has the reason",
    }
}

fn of_lack(lack: &PeerIncompatible) -> &'static str {
    match lack {
        PeerIncompatible::NoCipherSuitesInCommon => {
            "the client offers no cipher suite that is allowed and suits key_file; \
             let it use ECDHE with AES-GCM or ChaCha20, and see cipher_suites"
        }
        PeerIncompatible::NoKxGroupsInCommon => {
            "the client offers no curve that is allowed; \
             let it use X25519, P-256 or P-384, and see curve_preferences"
        }
        PeerIncompatible::NoSignatureSchemesInCommon => {
            "the client takes no signature that key_file can make; use an RSA or P-256 key"
        }
        // The versions before 1.2 lack that extension.
        PeerIncompatible::SignatureAlgorithmsExtensionRequired
        | PeerIncompatible::SupportedVersionsExtensionRequired
        | PeerIncompatible::Tls12NotOffered
        | PeerIncompatible::Tls12NotOfferedOrEnabled => {
            "the client offers no version of TLS that is allowed; \
             let it use 1.2 or 1.3, and see min_version and max_version"
        }
        _ => "the client lacks a feature that TLS needs today; use a newer one",
    }
}
