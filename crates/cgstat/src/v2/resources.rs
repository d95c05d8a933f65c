//! Controllers whose resources are named by the hardware: rdma, misc and dmem.

use crate::file::files;
use crate::parse::{ParseRow, Scanner, Word};
use crate::text::Text;
use crate::{Limit, Result};

files! {
    /// the number of handles and objects in use, by RDMA device.
    RDMA_CURRENT: Rdma<u64> = "rdma.current";
    /// limits on the number of handles and objects, by RDMA device.
    RDMA_MAX: Rdma<Limit> = "rdma.max";
    /// the most handles and objects ever in use, by RDMA device.
    RDMA_PEAK: Rdma<u64> = "rdma.peak";
    /// counts of limits reached and allocations refused, by RDMA device.
    RDMA_EVENTS: RdmaEvents = "rdma.events";
    /// the same counts without descendants.
    RDMA_EVENTS_LOCAL: RdmaEvents = "rdma.events.local";
    /// the units of each resource that the host has. Root only.
    MISC_CAPACITY: Resource<u64> = "misc.capacity";
    /// the units of each resource in use.
    MISC_CURRENT: Resource<u64> = "misc.current";
    /// the most units of each resource ever in use.
    MISC_PEAK: Resource<u64> = "misc.peak";
    /// the limit on the units of each resource.
    MISC_MAX: Resource<Limit> = "misc.max";
    /// times that each resource was about to pass its limit, under names such as `sev.max`.
    MISC_EVENTS: Resource<u64> = "misc.events";
    /// the same counts without descendants.
    MISC_EVENTS_LOCAL: Resource<u64> = "misc.events.local";
    /// bytes in each region of device memory. Root only.
    DMEM_CAPACITY: Resource<u64> = "dmem.capacity";
    /// bytes of device memory in use, by region.
    DMEM_CURRENT: Resource<u64> = "dmem.current";
    /// the most bytes of device memory ever in use, by region.
    DMEM_PEAK: Resource<u64> = "dmem.peak";
    /// bytes of device memory that are never evicted, by region.
    DMEM_MIN: Resource<Limit> = "dmem.min";
    /// bytes of device memory that are evicted only as a last resort, by region.
    DMEM_LOW: Resource<Limit> = "dmem.low";
    /// the limit on device memory in bytes, by region.
    DMEM_MAX: Resource<Limit> = "dmem.max";
}

/// One line of `misc.*`, `dmem.*` or `net_prio.ifpriomap`. `T` is `u64` or [`Limit`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource<T> {
    name: Text,
    value: T,
}

impl<T: Copy> Resource<T> {
    /// The resource, region or interface, such as `sev` or `drm/0000:03:00.0/vram0`.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The figure, in the unit of its file.
    pub fn value(&self) -> T {
        self.value
    }
}

/// One device of `rdma.current` or `rdma.peak` (`T` is `u64`), or of `rdma.max` (`T` is [`Limit`]).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rdma<T> {
    device: Text,
    hca_handle: Option<T>,
    hca_object: Option<T>,
}

impl<T: Copy> Rdma<T> {
    /// The device, such as `mlx4_0`.
    pub fn device(&self) -> &str {
        self.device.as_str()
    }

    /// `hca_handle`: the number of handles.
    pub fn hca_handle(&self) -> Option<T> {
        self.hca_handle
    }

    /// `hca_object`: the number of objects.
    pub fn hca_object(&self) -> Option<T> {
        self.hca_object
    }
}

/// One device of `rdma.events` or `rdma.events.local`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RdmaEvents {
    device: Text,
    hca_handle_max: Option<u64>,
    hca_handle_alloc_fail: Option<u64>,
    hca_object_max: Option<u64>,
    hca_object_alloc_fail: Option<u64>,
}

impl RdmaEvents {
    pub(crate) const KEYS: [&str; 4] = [
        "hca_handle.max",
        "hca_handle.alloc_fail",
        "hca_object.max",
        "hca_object.alloc_fail",
    ];

    /// The device, such as `mlx4_0`.
    pub fn device(&self) -> &str {
        self.device.as_str()
    }

    /// `hca_handle.max`: times that the limit on handles was reached.
    pub fn hca_handle_max(&self) -> Option<u64> {
        self.hca_handle_max
    }

    /// `hca_handle.alloc_fail`: the number of handles refused.
    pub fn hca_handle_alloc_fail(&self) -> Option<u64> {
        self.hca_handle_alloc_fail
    }

    /// `hca_object.max`: times that the limit on objects was reached.
    pub fn hca_object_max(&self) -> Option<u64> {
        self.hca_object_max
    }

    /// `hca_object.alloc_fail`: the number of objects refused.
    pub fn hca_object_alloc_fail(&self) -> Option<u64> {
        self.hca_object_alloc_fail
    }
}

mod sealed {
    pub trait Amount: Copy {
        fn parse(word: super::Word<'_>) -> super::Result<Self>;
    }
}

impl sealed::Amount for u64 {
    fn parse(word: Word<'_>) -> Result<Self> {
        word.uint()
    }
}

impl sealed::Amount for Limit {
    fn parse(word: Word<'_>) -> Result<Self> {
        word.limit()
    }
}

impl<T: sealed::Amount> ParseRow for Resource<T> {
    type State = ();

    fn scan(scanner: &mut Scanner<'_>, (): &mut ()) -> Result<Option<Self>> {
        if !scanner.next_line() {
            return Ok(None);
        }
        let (name, value) = (scanner.text()?, T::parse(scanner.word())?);
        scanner.end_of_line()?;
        Ok(Some(Self { name, value }))
    }
}

impl<T: sealed::Amount> ParseRow for Rdma<T> {
    type State = ();

    fn scan(scanner: &mut Scanner<'_>, (): &mut ()) -> Result<Option<Self>> {
        if !scanner.next_line() {
            return Ok(None);
        }
        let device = scanner.text()?;
        let [hca_handle, hca_object] = scan_fields(scanner, ["hca_handle", "hca_object"])?;
        Ok(Some(Self {
            device,
            hca_handle,
            hca_object,
        }))
    }
}

impl ParseRow for RdmaEvents {
    type State = ();

    fn scan(scanner: &mut Scanner<'_>, (): &mut ()) -> Result<Option<Self>> {
        if !scanner.next_line() {
            return Ok(None);
        }
        let device = scanner.text()?;
        let [
            hca_handle_max,
            hca_handle_alloc_fail,
            hca_object_max,
            hca_object_alloc_fail,
        ] = scan_fields(scanner, Self::KEYS)?;
        Ok(Some(Self {
            device,
            hca_handle_max,
            hca_handle_alloc_fail,
            hca_object_max,
            hca_object_alloc_fail,
        }))
    }
}

/// The values of `keys` among the `key=value` fields that remain on the line.
fn scan_fields<T: sealed::Amount, const N: usize>(
    scanner: &mut Scanner<'_>,
    keys: [&str; N],
) -> Result<[Option<T>; N]> {
    let mut values = [None; N];
    while scanner.has_word() {
        let word = scanner.word();
        let (key, value) = word
            .split(b'=')
            .ok_or_else(|| word.malformed("expected key=value"))?;
        if let Some(index) = keys.iter().position(|known| known.as_bytes() == key.bytes) {
            values[index] = Some(T::parse(value)?);
        }
    }
    Ok(values)
}
