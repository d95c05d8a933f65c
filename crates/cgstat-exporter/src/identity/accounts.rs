//! The users who may have stores of their own, and where their homes are.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::host::{Account, Hazards, Host, MAX_USERS, Users};

/// Each part is read when it is first needed, and kept until this is replaced.
#[derive(Default)]
pub struct Accounts {
    hazards: Option<Arc<Hazards>>,
    /// For users whom `/etc/passwd` lacks.
    homes: Option<BTreeMap<u32, PathBuf>>,
}

impl Accounts {
    /// `None` during a shortage.
    pub fn get(&mut self, uid: u32, users: &mut Users, host: &Host) -> Option<Account<'_>> {
        let hazards = hazards(&mut self.hazards, host)?;
        let name = users.name(uid).map(String::from);
        let home = users.home(uid).map(PathBuf::from).or_else(|| {
            let homes = self.homes.get_or_insert_with(|| hazards.homes(host));
            homes.get(&uid).cloned()
        });
        Some(Account {
            uid,
            name,
            home,
            hazards,
        })
    }

    /// Every user that can be told of, and whether they have processes. `None` during a shortage.
    pub fn list(&mut self, users: &mut Users, host: &Host) -> Option<BTreeMap<u32, bool>> {
        let hazards = hazards(&mut self.hazards, host)?;
        let homes = self.homes.get_or_insert_with(|| hazards.homes(host));
        let known = users.uids().take(MAX_USERS).chain(homes.keys().copied());
        let active = hazards.active_users(host).map(|uid| (uid, true));
        Some(known.map(|uid| (uid, false)).chain(active).collect())
    }
}

fn hazards<'a>(known: &'a mut Option<Arc<Hazards>>, host: &Host) -> Option<&'a Hazards> {
    if known.is_none() {
        *known = Hazards::read(host);
    }
    known.as_deref()
}
