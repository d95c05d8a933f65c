//! Budgets, throttling and the rates that no macro declares.

use serde::{Serialize, Serializer};

use super::{Field, field, records};
use crate::{Bound, Budget, StallRate, ThrottledLevel, Throttling, ThrottlingRate, Unseen};

records! {
    Bound { setting, cgroup, levels_up }
    StallRate { some, full }
    ThrottledLevel { levels_up, periods, throttled_periods, throttled }
    ThrottlingRate { elapsed, share, throttled, bound }
    Throttling { level_list = "levels", throttled }
    Budget {
        memory_limit,
        memory_limit_bound,
        memory_available,
        memory_available_bound,
        cpus,
        cpus_bound,
        threads,
        unseen_list = "unseen",
    }
}

field!(&Bound, StallRate);

impl Serialize for Unseen {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Budget {
    fn unseen_list(&self) -> Vec<Unseen> {
        self.unseen().collect()
    }
}

impl Throttling {
    fn level_list(&self) -> Vec<ThrottledLevel> {
        self.levels().collect()
    }
}

/// Unlike an iterator, a vector knows its length.
impl<T: Serialize> Field for Vec<T> {
    fn form(self) -> Option<impl Serialize> {
        Some(self)
    }
}
