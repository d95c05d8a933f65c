//! Turns typed values into samples. Each function adds them to the snapshot's current subject,
//! unless it begins one of its own.

mod host;
mod identity;

pub use host::{
    MachineSubjects, put_machine, put_no_scrape_error, put_open_files_limit, put_space, put_traffic,
};
pub use identity::{put_identity, put_stopped};
