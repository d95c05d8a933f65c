//! Certificates and keys, which the configuration holds itself or names a file for.

use std::path::Path;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::serve::access::Warnings;

pub type ReadFile<'a> = dyn FnMut(&Path) -> Result<Vec<u8>, String> + 'a;

pub struct Pem {
    /// The key of the configuration that it came from.
    pub source: String,
    text: Vec<u8>,
}

impl Pem {
    /// `text` and `file` are the values of `KEY` and `KEY_file`, and empty where those are absent.
    pub fn read(
        key: &str,
        text: &str,
        file: &str,
        read: &mut ReadFile<'_>,
        warnings: &mut Warnings,
    ) -> Result<Option<Self>, String> {
        let (source, text) = match (text, file) {
            ("", "") => return Ok(None),
            (_, "") => (key.into(), text.into()),
            // An error would quote the path, and with it a private key.
            _ if file.contains("-----") => {
                return Err(format!(
                    "{key}_file takes a path; PEM text belongs under {key}"
                ));
            }
            _ => {
                if !text.is_empty() {
                    warnings.push(format!("{key} is ignored, because {key}_file is given too"));
                }
                let text = read(file.as_ref()).map_err(|error| format!("{key}_file: {error}"))?;
                (format!("{key}_file"), text)
            }
        };
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        Ok(Some(Self {
            source,
            text: text.into(),
        }))
    }

    /// At least one.
    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        match CertificateDer::pem_slice_iter(&self.text).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            _ => Err(format!(
                "{} does not hold certificates in PEM form, each whole from BEGIN CERTIFICATE \
                 to END CERTIFICATE; openssl x509 -in OLD -out NEW converts a binary one",
                self.source
            )),
        }
    }

    pub fn private_key(&self) -> Result<PrivateKeyDer<'static>, String> {
        PrivateKeyDer::from_pem_slice(&self.text).map_err(|_| {
            format!(
                "{} holds no unencrypted private key in PEM form; \
                 openssl pkey -in OLD -out NEW converts a binary or encrypted one",
                self.source
            )
        })
    }
}
