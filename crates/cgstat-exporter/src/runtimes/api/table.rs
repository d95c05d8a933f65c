//! The health of Docker's running containers, and how each event changes it.

use std::collections::HashMap;

use super::failure::Failure;
use crate::model::{ContainerId, Health};

const MAX_CONTAINERS: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Stated(Health),
    /// Docker has not said whether the container has a check. Its files do.
    IfChecked(Health),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The check has a new result.
    Result(Health),
    Started,
    Paused,
    /// Only a list can tell what it has done to the health.
    Other,
    Ended,
}

#[derive(Debug, Default)]
pub struct Table(HashMap<ContainerId, Status>);

impl Table {
    pub fn health(&self, id: &ContainerId, has_check: bool) -> Option<Health> {
        Some(match *self.0.get(id)? {
            Status::IfChecked(_) if !has_check => Health::NoCheck,
            Status::Stated(health) | Status::IfChecked(health) => health,
        })
    }

    pub fn set(&mut self, id: ContainerId, status: Status) -> Result<(), Failure> {
        self.0.insert(id, status);
        match self.0.len() {
            ..=MAX_CONTAINERS => Ok(()),
            _ => Err(Failure::TooLarge),
        }
    }

    /// Takes from `newer` what it has about `id`.
    pub fn update(&mut self, id: ContainerId, newer: &Self) -> Result<(), Failure> {
        (newer.0.get(&id)).map_or(Ok(()), |&status| self.set(id, status))
    }

    /// Docker starts a check afresh with its container, and calls it failed while that is paused.
    /// It sends no result for either.
    pub fn apply(&mut self, id: ContainerId, change: Change) -> Result<(), Failure> {
        let status = match (change, self.0.get(&id)) {
            (Change::Result(health), _) => Status::Stated(health),
            (Change::Started, _) => Status::IfChecked(Health::Starting),
            (Change::Other, _) | (Change::Paused, Some(Status::Stated(Health::NoCheck))) => {
                return Ok(());
            }
            (Change::Paused, Some(Status::Stated(_))) => Status::Stated(Health::Unhealthy),
            (Change::Paused, _) => Status::IfChecked(Health::Unhealthy),
            (Change::Ended, _) => {
                self.0.remove(&id);
                return Ok(());
            }
        };
        self.set(id, status)
    }
}
