//! What a TLS handshake checks of a client.

/// What no client gets in without.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Demands {
    pub certificate: bool,
    /// One that `client_ca_file` vouches for.
    pub trusted_certificate: bool,
    pub listed_name: bool,
}
