//! The files of cgroup v2, under the kernel's names and in its units.
//!
//! A controller's files exist only where the parent enables it in `cgroup.subtree_control`, and
//! most do not exist in the root cgroup. Figures include descendants unless they say otherwise.

mod cgroup;
mod cpu;
mod cpuset;
mod hugetlb;
mod io;
mod memory;
mod pids;
mod pressure;
mod resources;

pub use cgroup::*;
pub use cpu::*;
pub use cpuset::*;
pub use hugetlb::*;
pub use io::*;
pub use memory::*;
pub use pids::*;
pub use pressure::*;
pub use resources::*;
