//! Values that can be read despite a bad line.

use cgstat::{Error, Limit, v1, v2};

pub trait Value: cgstat::Value {
    fn first_error(&self) -> Option<&Error> {
        None
    }
}

impl Value for u64 {}
impl Value for bool {}
impl Value for Limit {}
impl Value for v2::CpuMax {}

macro_rules! lenient {
    ($($format:ty),*) => {$(
        impl Value for $format {
            fn first_error(&self) -> Option<&Error> {
                self.first_error()
            }
        }
    )*};
}
lenient!(v1::CpuStat, v1::CpuacctStat, v1::MemoryStat, v1::OomControl);
lenient!(
    v2::CpuStat,
    v2::MemoryStat,
    v2::MemoryEvents,
    v2::PidsEvents,
    v2::HugetlbEvents,
    v2::Pressure
);
