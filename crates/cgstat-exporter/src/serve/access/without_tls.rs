//! Takes the place of `tls/` in a build without the feature `tls`.

use std::convert::Infallible;
use std::path::Path;

use super::demands::Demands;
use super::file::TlsConfig;
use super::{TLS_NOT_BUILT, Warnings};
use crate::serve::socket::Socket;

/// No value of it can exist, so no rules that ask for TLS are ever in force.
pub struct Tls {
    never: Infallible,
    pub demands: Demands,
    pub has_authorities: bool,
}

impl Tls {
    pub(super) fn new(
        _: &TlsConfig,
        _http2: Option<bool>,
        _: &mut dyn FnMut(&Path) -> Result<Vec<u8>, String>,
        _: &mut Warnings,
    ) -> Result<Self, String> {
        Err(TLS_NOT_BUILT.into())
    }

    pub async fn accept(&self, _: Socket) -> Result<Socket, String> {
        match self.never {}
    }
}
