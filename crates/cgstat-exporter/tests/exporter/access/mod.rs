//! `--web.config.file`, with curl as the client.

#[cfg(feature = "tls")]
mod clients;
mod file;
mod passwords;
mod rate_limit;
mod reload;
#[cfg(feature = "tls")]
mod tls;

use std::fs;
use std::io::{BufRead, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;

use base64::Engine;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
};
use tempfile::TempDir;

use crate::support::{Exporter, PATIENCE, Tree};

type Issuer = CertifiedIssuer<'static, KeyPair>;
type TlsClient = StreamOwned<ClientConnection, TcpStream>;

const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
const CLIENT_CERTIFICATES: &str =
    "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n";
/// What curl reports when no response came.
const NO_RESPONSE: u16 = 0;

/// A folder with an authority, `ca.crt`, and its certificate for the server.
struct Site {
    folder: TempDir,
    tree: Tree,
}

impl Site {
    fn new() -> Self {
        let site = Self {
            folder: TempDir::new().unwrap(),
            tree: Tree::small(),
        };
        site.issue(
            "ca",
            &[
                ("server", "127.0.0.1"),
                ("good", "a.test"),
                ("wild", "*.test"),
            ],
        );
        site
    }

    /// Makes an authority, and for each holder a key and a certificate with one name.
    fn issue(&self, authority: &str, holders: &[(&str, &str)]) {
        let issuer = self.certify(authority, None, |_| {});
        for (holder, name) in holders {
            self.certify(holder, Some(&issuer), |it| {
                it.is_ca = IsCa::NoCa;
                it.subject_alt_names = CertificateParams::new([name.to_string()])
                    .unwrap()
                    .subject_alt_names;
            });
        }
    }

    /// Makes a key, and a certificate that before `change` is an authority's for `HOLDER.test`.
    fn certify(
        &self,
        holder: &str,
        issuer: Option<&Issuer>,
        change: impl FnOnce(&mut CertificateParams),
    ) -> Issuer {
        let mut parameters = CertificateParams::new([format!("{holder}.test")]).unwrap();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters
            .distinguished_name
            .push(DnType::CommonName, holder);
        change(&mut parameters);
        let key = KeyPair::generate().unwrap();
        self.write(&format!("{holder}.key"), &key.serialize_pem());
        let made = match issuer {
            Some(issuer) => Issuer::signed_by(parameters, key, issuer),
            None => Issuer::self_signed(parameters, key),
        }
        .unwrap();
        self.write(&format!("{holder}.crt"), &made.pem());
        made
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// Replaces a file in one step, as certificate managers do.
    fn write(&self, name: &str, text: &str) {
        let staged = self.folder.path().join("staged");
        fs::write(&staged, text).unwrap();
        fs::rename(staged, self.folder.path().join(name)).unwrap();
    }

    fn flag(&self, config: &str) -> String {
        self.write("web.yml", config);
        format!("--web.config.file={}/web.yml", self.folder.path().display())
    }

    fn start(&self, config: &str) -> Exporter {
        Exporter::start(&[&self.flag(config), &self.tree.flag()])
    }

    /// The status of a scrape over HTTPS that trusts `ca.crt`.
    fn curl(&self, exporter: &Exporter, options: &str) -> u16 {
        let output = Command::new("curl")
            .args("-q -s --noproxy * --cacert ca.crt -o body -w %{http_code}".split(' '))
            .args(options.split_whitespace())
            .arg(format!("https://{}/metrics", exporter.address()))
            .current_dir(&self.folder)
            .output()
            .expect("these tests need curl");
        let status = str::from_utf8(&output.stdout).unwrap().parse().unwrap();
        assert!(status != 200 || self.read("body").contains("id=\"/app\""));
        status
    }

    /// Whether `holder` gets a scrape, or else no response. `none` shows no certificate.
    fn admits(&self, exporter: &Exporter, holder: &str) -> bool {
        let status = match holder {
            "none" => self.curl(exporter, ""),
            _ => self.curl(exporter, &format!("--cert {holder}.crt --key {holder}.key")),
        };
        assert!([200, NO_RESPONSE].contains(&status), "{status}");
        status == 200
    }

    /// For what curl cannot do. `identity` is the files of a certificate and of any key.
    fn connect(
        &self,
        exporter: &Exporter,
        version: &'static SupportedProtocolVersion,
        identity: Option<(&str, &str)>,
    ) -> TlsClient {
        let certificate =
            |name| CertificateDer::from_pem_slice(self.read(name).as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate("ca.crt")).unwrap();
        #[allow(deprecated, reason = "the exporter has this provider too")]
        let provider = rustls::crypto::ring::default_provider();
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        if let Some((shown, key)) = identity {
            let key = PrivateKeyDer::from_pem_slice(self.read(key).as_bytes()).unwrap();
            let key = config.crypto_provider().key_provider.load_private_key(key);
            let pair = CertifiedKey::new(vec![certificate(shown)], key.unwrap());
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair));
        }
        let address = exporter.address();
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let connection = ClientConnection::new(config.into(), address.ip().into());
        StreamOwned::new(connection.unwrap(), socket)
    }
}

/// The status of a HEAD request, if there is a response.
fn head(client: &mut TlsClient) -> Option<u16> {
    client
        .write_all(b"HEAD /metrics HTTP/1.1\r\nHost: test\r\n\r\n")
        .ok()?;
    let lines = client.lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    head.first()?.split(' ').nth(1)?.parse().ok()
}

/// TLS for the clients that `AUTHORITY.crt` vouches for.
fn trusting(authority: &str) -> String {
    format!("{TLS}{CLIENT_CERTIFICATES}").replace("ca.crt", &format!("{authority}.crt"))
}

fn users(password: &str, cost: u32) -> String {
    format!(
        "basic_auth_users:\n  ann: {}\n",
        bcrypt::hash(password, cost).unwrap()
    )
}

fn authorization(credentials: &str) -> String {
    let encoded = base64::engine::general_purpose::STANDARD.encode(credentials);
    format!("Authorization: Basic {encoded}")
}

fn status_as(exporter: &Exporter, credentials: &str) -> u16 {
    exporter
        .connect()
        .request("GET", "/metrics", &[&authorization(credentials)])
        .status
}
