//! Keeps what the database says of a container current, with as little reading as will do.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::config::Config;
use super::database::Database;
use super::state::State;
use crate::host::{Fault, Fingerprint};
use crate::model::ContainerId;
use crate::runtimes::context::Context;

/// `podman update` can change a health check without touching the state.
const CONFIG_INTERVAL: Duration = Duration::from_secs(60);

/// The fingerprint of each row of state that has been read since the last commit.
#[derive(Default)]
pub struct Marks {
    version: Fingerprint,
    by_id: HashMap<Fingerprint, Result<Fingerprint, Fault>>,
}

impl Marks {
    pub fn get(&mut self, database: &mut Database, id: &ContainerId) -> Result<Fingerprint, Fault> {
        let version = database.version()?;
        if std::mem::replace(&mut self.version, version) != version
            || version == Fingerprint::default()
        {
            self.by_id.shrink_to(self.by_id.len() * 2);
            self.by_id.clear();
        }
        let key = Fingerprint::of(id);
        if let Some(&mark) = self.by_id.get(&key) {
            return mark;
        }
        let mark = database.state(id).map(Fingerprint::of);
        if !mark.is_err_and(Fault::is_transient) {
            self.by_id.insert(key, mark);
        }
        mark
    }
}

#[derive(Default)]
pub struct Rows {
    pub state: Option<State>,
    pub state_fault: Option<Fault>,
    /// Of the row that `state` came from.
    pub mark: Fingerprint,
    /// The last that could be read.
    pub config: Option<Config>,
    pub config_fault: Option<Fault>,
    /// Of the row that `config` came from.
    pub config_mark: Fingerprint,
    /// The database's version at the last try that need not be repeated, and the time of that.
    config_tried: Option<(Fingerprint, Instant)>,
}

impl Rows {
    /// The state outlasts only a fault that may pass by itself.
    pub fn update_state(
        &mut self,
        database: &mut Database,
        id: &ContainerId,
        mark: Result<Fingerprint, Fault>,
        context: &Context,
    ) {
        if mark == Ok(self.mark) {
            self.state_fault = self.state.is_none().then_some(Fault::Malformed);
            return;
        }
        let json = mark.and_then(|_| database.state(id));
        let mark = json.as_ref().map(Fingerprint::of).unwrap_or_default();
        let state = json.and_then(|json| {
            context.telemetry.metadata_parses.inc();
            State::parse(&json, || database.exit(id))
        });
        self.state_fault = state.err();
        if !state.is_err_and(Fault::is_transient) {
            (self.state, self.mark) = (state.ok(), mark);
        }
        if state.is_ok() {
            self.config_tried = None;
        }
    }

    pub fn update_config(&mut self, database: &mut Database, id: &ContainerId, context: &Context) {
        let version = database.version();
        let runs = self.state.is_none_or(|it| it.pid.is_some());
        if let Some((tried, when)) = self.config_tried {
            let is_unchanged = version == Ok(tried) && tried != Fingerprint::default();
            if is_unchanged || self.config.is_some() && !(runs && when.elapsed() > CONFIG_INTERVAL)
            {
                return;
            }
        }
        let read = database.config(id).and_then(|json| {
            let mark = Fingerprint::of(&json);
            if mark != self.config_mark {
                context.telemetry.metadata_parses.inc();
                (self.config, self.config_mark) = (Some(Config::parse(&json, context)?), mark);
            }
            Ok(())
        });
        self.config_fault = read.err().filter(|_| self.config.is_none());
        self.config_tried = (!read.is_err_and(Fault::is_transient))
            .then(|| (version.unwrap_or_default(), Instant::now()));
    }
}
