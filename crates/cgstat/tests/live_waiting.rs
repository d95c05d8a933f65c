//! Waiters on a real kernel. These tests create cgroups, so they insist on a test guest in which
//! `populate scenario` has run. Where a guest's cgroups lack something, they check the error.

#![cfg(all(target_os = "linux", not(cgstat_portable)))]

mod waiting {
    mod emptying;
    mod group;
    mod memory;
    mod pressure;
    mod reactors;
    mod too_late;
}
