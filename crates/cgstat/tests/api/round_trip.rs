//! Values that are formatted as the kernel formats them read back the same.

use cgstat::{Device, Limit, PageSize, v1, v2};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{V2, fixture, rows};

/// Numbers of every length.
fn number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
}

fn limit() -> impl Strategy<Value = Limit> {
    prop_oneof![
        Just(Limit::Max),
        number().prop_map(|number| Limit::Value(number >> 22))
    ]
}

/// The keys of a real `memory.stat`, in any order, with any values.
fn memory_lines() -> impl Strategy<Value = Vec<(String, u64)>> {
    let real = std::fs::read_to_string(fixture(V2).join("sys/fs/cgroup/demo/memory.stat")).unwrap();
    let keys = real
        .lines()
        .map(|line| (Just(line.split(' ').next().unwrap().to_owned()), number()));
    keys.collect::<Vec<_>>().prop_shuffle()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(275),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn scalars(number in number(), signed: i64, limit in limit()) {
        prop_assert_eq!(v2::MEMORY_CURRENT.parse(format!("{number}\n").as_bytes()), Ok(number));
        prop_assert_eq!(v2::CPU_WEIGHT_NICE.parse(format!("{signed}\n").as_bytes()), Ok(signed));
        prop_assert_eq!(v2::MEMORY_MAX.parse(format!("{limit}\n").as_bytes()), Ok(limit));
        let max = v2::CPU_MAX.parse(format!("{limit} {number}\n").as_bytes())?;
        prop_assert_eq!((max.quota(), max.period()), (limit, number));
    }

    #[test]
    fn memory_stat(lines in memory_lines()) {
        let contents: String = lines.iter().map(|(key, value)| format!("{key} {value}\n")).collect();
        let stat = v2::MEMORY_STAT.parse(contents.as_bytes())?;
        let shown = format!("{stat:?}").replace(" }", ",");
        for (key, value) in &lines {
            let field = format!(" {key}: {value},");
            prop_assert!(shown.contains(&field), "{field} is not in {shown}");
        }
        prop_assert_eq!(stat.file(), lines.iter().find(|line| line.0 == "file").map(|line| line.1));
    }

    #[test]
    fn pressure(hundredths in 0..=10_000_u32, total in number()) {
        let average = format!("{}.{:02}", hundredths / 100, hundredths % 100);
        let full = v2::IO_PRESSURE.parse(format!("full avg60={average} total={total}\n").as_bytes())?.full().unwrap();
        prop_assert_eq!((full.avg60(), full.total()), (average.parse().ok(), total));
    }

    #[test]
    fn devices(devices in vec((any::<(u32, u32)>().prop_map(|(a, b)| Device::new(a, b)), number(), limit()), 0..100)) {
        let format = |line: fn(&(Device, u64, Limit)) -> String| devices.iter().map(line).collect::<String>();
        let stat = rows(v2::IO_STAT, &format(|(device, n, _)| format!("{device} rios=1 wbytes={n}\n")));
        let max = rows(v2::IO_MAX, &format(|(device, _, limit)| format!("{device} wiops={limit}\n")));
        let blkio = rows(v1::BLKIO_IO_SERVICED, &format(|(device, n, _)| format!("{device} Write {n}\n")));
        prop_assert_eq!([stat.len(), max.len(), blkio.len()], [devices.len(); 3]);
        for (index, &(device, number, limit)) in devices.iter().enumerate() {
            prop_assert_eq!((stat[index].device(), stat[index].wbytes()), (device, Some(number)));
            prop_assert_eq!((max[index].device(), max[index].wiops()), (device, Some(limit)));
            prop_assert_eq!((blkio[index].device(), blkio[index].value()), (device, number));
        }
    }

    #[test]
    fn cpu_lists(ranges in vec((0..9000_u32, 0..3_u32).prop_map(|(first, more)| first..=first + more), 0..600)) {
        let items = ranges.iter().map(|range| match range.clone().into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        prop_assert_eq!(rows(v2::CPUSET_CPUS, &(items.collect::<Vec<_>>().join(",") + "\n")), ranges);
    }

    #[test]
    fn page_sizes(shift in 10..64_u32) {
        let size = PageSize::from_bytes(1_u64 << shift).unwrap();
        let tree = crate::support::Tree::new(&[(v2::hugetlb_max(size).name(), "max\n")]);
        prop_assert!(tree.dir().page_sizes()?.eq([size]));
    }
}
