//! The standard traits and conversions of public types.

use std::collections::HashSet;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use cgstat::Limit::{Max, Value};
use cgstat::v1::{self, FreezerState, Operation};
use cgstat::v2::{self, CgroupType, IoPrioClass, Partition};
use cgstat::{
    Controller, Controllers, Device, ErrorKind, File, Limit, Mode, PageSize, ParseError, Version,
};

use crate::support::rows;

#[test]
fn a_limit_converts_like_an_option() {
    let none: Limit = Max;
    assert_eq!((none.is_max(), Value(0).is_max()), (true, false));
    assert_eq!((none.unwrap_or(9), Value(0).unwrap_or(9)), (9, 0));
    assert_eq!(Value(1).unwrap_or_else(|| unreachable!()), 1);
    assert_eq!(none.map(Duration::from_micros), Max);
    assert_eq!(Value(7).map(|n| n.to_string()), Value("7".to_owned()));
    let setting: Limit = (256 << 20).into();
    assert_eq!((setting, Limit::from(1.5)), (Value(256 << 20), Value(1.5)));
    for limit in [none, Value(0)] {
        assert_eq!(limit.value().map_or(Max, Limit::from), limit);
    }
}

#[test]
fn min_and_max_agree_with_ord_and_take_floats() {
    let limits: [Limit; 4] = [Value(0), Value(5), Value(u64::MAX), Max];
    for (a, b) in limits.iter().flat_map(|&a| limits.map(|b| (a, b))) {
        assert_eq!((a.min(b), a.max(b)), (Ord::min(a, b), Ord::max(a, b)));
    }
    let cpus = [Value(2.0), Max, Value(0.5)];
    assert_eq!(cpus.into_iter().fold(Max, Limit::min), Value(0.5));
    assert_eq!(cpus.into_iter().reduce(Limit::max), Some(Max));
    assert_eq!(Value(2.0).min(Value(f64::NAN)), Value(2.0));
}

/// Each line compiled before `Limit` had its own `min` and conversions, and leans on inference.
#[test]
fn released_uses_of_a_limit_need_no_annotations() {
    let limits: [Limit; 3] = [Value(7), Max, Value(3)];
    assert_eq!(limits.into_iter().fold(Limit::Max, Limit::min), Value(3));
    assert_eq!(limits.into_iter().reduce(Limit::max), Some(Max));
    assert_eq!(limits.iter().reduce(|a, b| a.min(b)), Some(&Value(3)));
    assert_eq!(limits[1].clamp(Value(1), Value(2)), Value(2));
    let wrapped: Option<_> = limits[0].into();
    assert!(wrapped.is_some());
    #[allow(clippy::useless_conversion)]
    let same = Limit::from(limits[1]);
    assert!(same.value().is_none());
}

#[track_caller]
fn is_written<T>(cases: &[(T, &str)])
where
    T: Debug + Display + FromStr<Err = ParseError> + PartialEq,
{
    for (value, text) in cases {
        assert_eq!(value.to_string(), *text);
        assert_eq!(text.parse().as_ref(), Ok(value));
    }
}

#[test]
fn what_is_displayed_parses_back() {
    is_written(&[(Mode::V1, "v1"), (Mode::V2, "v2"), (Mode::Hybrid, "hybrid")]);
    is_written(&[(Version::V1, "v1"), (Version::V2, "v2")]);
    is_written(&[(Controller::Io, "io"), (Controller::NetCls, "net_cls")]);
    is_written(&[(Operation::Read, "Read"), (Operation::Total, "Total")]);
    is_written(&[(cgstat::Setting::MemoryAndSwap, "memory_and_swap")]);
    is_written(&[(cgstat::Part::Throttling, "throttling")]);
    is_written(&[(ErrorKind::NotFound, "not_found")]);
    is_written(&[(Value(u64::MAX), "18446744073709551615"), (Max, "max")]);
    is_written(&[(Value(1.5), "1.5"), (Max, "max")]);
    is_written(&[(Device::new(259, u32::MAX), "259:4294967295")]);
    is_written(&[(PageSize::from_bytes(2 << 20).unwrap(), "2MB")]);
    is_written(&[(Controllers::default(), "")]);
    assert_eq!("blkio".parse(), Ok(Controller::Io));
    assert_eq!("none-to-rt".parse(), Ok(IoPrioClass::PromoteToRt));
    assert_eq!(format!("{:>7}|", Mode::Hybrid), " hybrid|");
}

#[test]
fn states_are_displayed_as_their_files_have_them() {
    fn check<T>(file: File<T>, texts: &str)
    where
        T: cgstat::Value + Display + FromStr<Err = ParseError> + PartialEq,
    {
        for text in texts.split(',') {
            is_written(&[(file.parse(text.as_bytes()).unwrap(), text)]);
        }
    }
    check::<FreezerState>(v1::FREEZER_STATE, "THAWED,FREEZING,FROZEN");
    check::<IoPrioClass>(
        v2::IO_PRIO_CLASS,
        "no-change,promote-to-rt,restrict-to-be,idle",
    );
    check::<CgroupType>(
        v2::CGROUP_TYPE,
        "domain,domain threaded,domain invalid,threaded",
    );
    check::<Partition>(
        v2::CPUSET_CPUS_PARTITION,
        "member,root,isolated,root invalid,isolated invalid",
    );
}

#[test]
fn bad_text_is_quoted_beside_what_was_expected() {
    fn error<T: Debug + FromStr<Err = ParseError>>(text: &str) -> String {
        text.parse::<T>().unwrap_err().to_string()
    }
    assert_eq!(
        error::<Version>("v2\n"),
        r#"expected one of "v1", "v2", found "v2\n""#
    );
    assert_eq!(
        error::<Limit>("-1"),
        r#"expected a number in range or "max", found "-1""#
    );
    for text in ["", "8", "8:", ":0", "8:0:1", "8:4294967296"] {
        let expected = format!("expected a device's major:minor, found {text:?}");
        assert_eq!(error::<Device>(text), expected);
    }
    for text in ["3MB", "0KB", "2M", "17179869184GB"] {
        assert!(error::<PageSize>(text).starts_with("expected a power of two"));
    }
    assert!(error::<Controllers>("cpu memroy io").ends_with(r#"found "memroy""#));
    let cut = format!("found {:?}...", "é".repeat(31));
    assert!(error::<Mode>(&"é".repeat(1000)).ends_with(&cut));
}

#[test]
fn controllers_are_a_collection() {
    use Controller::{Cpu, Io, PerfEvent};

    let mut set: Controllers = [PerfEvent, Cpu, Cpu].into_iter().collect();
    set.extend([Io]);
    assert_eq!(Vec::from_iter(set), [Cpu, Io, PerfEvent]);
    assert_eq!((set.len(), (&set).into_iter().skip(1).len()), (3, 2));
    is_written(&[(set, "cpu io perf_event")]);
    assert_eq!(" blkio, perf_event,,cpu\r\n".parse(), Ok(set));
}

#[test]
fn values_can_be_members_of_a_set() {
    fn distinct<T: Eq + Hash>(values: impl IntoIterator<Item = T>) -> usize {
        HashSet::<T>::from_iter(values).len()
    }
    let stats = [
        "anon 1\nfile 2",
        "file 2\nanon 1",
        "anon 1",
        "anon 1\nfile x",
    ];
    assert_eq!(
        distinct(stats.map(|text| v2::MEMORY_STAT.parse(text.as_bytes()))),
        3
    );
    assert_eq!(
        distinct(rows(v2::IO_MAX, "8:0 rbps=max\n8:0 rbps=-1\n8:0 rbps=1")),
        2
    );
    let named = File::named("memory.max").unwrap();
    assert_eq!(distinct([v2::MEMORY_MAX, named, v2::MEMORY_HIGH]), 2);
}

#[test]
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
fn the_enums_of_waiting_have_words_too() {
    is_written(&[(cgstat::wait::Emptied::Removed, "removed")]);
    is_written(&[(cgstat::wait::Resource::Io, "io")]);
}
