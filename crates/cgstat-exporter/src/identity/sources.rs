//! Everything that identities are read from.

use super::accounts::Accounts;
use super::finder::ProcessFinder;
use super::stores::Stores;
use crate::host::{FaultLog, Procfs, Users};
use crate::runtimes::Context;

pub struct Sources {
    pub stores: Stores,
    pub context: Context,
    pub procfs: Procfs,
    pub finder: ProcessFinder,
    pub users: Users,
    pub accounts: Accounts,
    pub faults: FaultLog,
}
