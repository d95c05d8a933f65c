//! The records that no macro declares. Stat structs, device rows and views get theirs from the
//! tables that declare their keys.

use super::{field, records};
use crate::v1::{BlkioStat, PerCpu, PerCpuModes};
use crate::v2::{CpuMax, Pressure, Rdma, RdmaEvents, Resource, Stall};
use crate::{Entry, IoWeight, Limit, NumaStat};

records! {
    BlkioStat { device, operation, value }
    CpuMax { quota, period }
    Entry { subject, key, value }
    IoWeight { device, weight }
    NumaStat { key, node, value }
    PerCpu { cpu, usage }
    PerCpuModes { cpu, user, system }
    Pressure { some, full, first_error }
    Rdma<u64> { device, hca_handle, hca_object }
    Rdma<Limit> { device, hca_handle, hca_object }
    RdmaEvents {
        device,
        hca_handle_max = Self::KEYS[0],
        hca_handle_alloc_fail = Self::KEYS[1],
        hca_object_max = Self::KEYS[2],
        hca_object_alloc_fail = Self::KEYS[3],
    }
    Resource<u64> { name, value }
    Resource<Limit> { name, value }
    Stall { avg10, avg60, avg300, total }
}

field!(Pressure, Stall);
