//! What waiters report. Their enums are in `names`.

use super::records;
use crate::wait::MemoryEvent;

records! {
    MemoryEvent { low, high, max, oom, oom_kills, reclaims, levels_up }
}
