//! One integer from one file: the `readUint` case of containerd/cgroups#275.

use std::ffi::CString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use cgstat::{File, Version, v1, v2};
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

use crate::subject::{Subject, Work, open};
use crate::{Case, Comparison, Group, Ratio, forever, peers};

const COMPARISONS: &[Comparison] = &[
    Comparison {
        case: "read_uint",
        against: &["bare open, read, close"],
        ratio: Ratio::Time,
    },
    Comparison {
        case: "held",
        against: &["bare pread"],
        ratio: Ratio::Time,
    },
];

pub fn cgroupfs(subject: &Subject) -> Option<Group> {
    let file = match subject.version {
        Version::V1 => v1::CPU_SHARES,
        Version::V2 => v2::CPU_WEIGHT,
    };
    let mut group = group("cgroupfs", &subject.cpu, file);
    group.cases.extend(peers::cases(Work::Integer, subject));
    Some(group)
}

pub fn loginuid() -> Option<Group> {
    if !Path::new("/proc/self/loginuid").exists() {
        eprintln!("skipped: this kernel has no /proc/self/loginuid");
        return None;
    }
    Some(group(
        "loginuid",
        Path::new("/proc/self"),
        File::named("loginuid")?,
    ))
}

fn group(name: &'static str, dir: &Path, file: File<u64>) -> Group {
    let path = forever(dir.join(file.name()));
    let c_path = forever(CString::new(path.as_os_str().as_bytes()).unwrap());
    let bare_open = move || {
        nix::fcntl::open(
            c_path.as_c_str(),
            OFlag::O_RDONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
        .unwrap()
    };
    let dir = open(dir);
    let locked = forever(Mutex::new([0; 32]));
    let pool = forever(Mutex::new(Vec::<Vec<u8>>::new()));
    let cases = vec![
        Case::shared("whole file to the heap", move || {
            parse(&std::fs::read(path).unwrap())
        }),
        Case::shared("shared buffer behind a lock", move || {
            let file = std::fs::File::open(path).unwrap();
            read_through(&file, &mut *locked.lock().unwrap())
        }),
        Case::shared("buffer pool", move || {
            let mut buffer = pool.lock().unwrap().pop().unwrap_or_else(|| vec![0; 32]);
            let value = read_through(&std::fs::File::open(path).unwrap(), &mut buffer);
            pool.lock().unwrap().push(buffer);
            value
        }),
        Case::shared("read_uint", move || cgstat::read_uint(path).unwrap()),
        Case::shared("bare open, read, close", move || {
            nix::unistd::read(bare_open(), &mut [0; 32]).unwrap()
        }),
        Case::shared("Dir::read", move || dir.read(file).unwrap()),
        Case::new("held", move || {
            let mut held = dir.hold(file).unwrap();
            move || held.read().unwrap()
        }),
        Case::new("bare pread", move || {
            let fd = bare_open();
            move || nix::sys::uio::pread(&fd, &mut [0; 32], 0).unwrap()
        }),
    ];
    Group {
        threads: &[1, 4, 8, 16],
        comparisons: COMPARISONS.to_vec(),
        ..Group::new(name, path, cases)
    }
}

fn read_through(mut file: &std::fs::File, buffer: &mut [u8]) -> u64 {
    let len = file.read(buffer).unwrap();
    parse(&buffer[..len])
}

fn parse(contents: &[u8]) -> u64 {
    str::from_utf8(contents).unwrap().trim().parse().unwrap()
}

/// `pids.current` and `pids.max`.
pub fn pids(subject: &Subject) -> Option<Group> {
    let dir = open(&subject.pids);
    let [current, max] = ["pids.current", "pids.max"].map(|name| forever(subject.pids.join(name)));
    let mut cases = vec![
        Case::shared("whole file to the heap", move || {
            let max = std::fs::read(max).unwrap();
            (
                parse(&std::fs::read(current).unwrap()),
                (max != b"max\n").then(|| parse(&max)),
            )
        }),
        Case::shared("read_uint, read_limit", move || {
            (
                cgstat::read_uint(current).unwrap(),
                cgstat::read_limit(max).unwrap(),
            )
        }),
        Case::shared("Dir::read", move || {
            (
                dir.read(v2::PIDS_CURRENT).unwrap(),
                dir.read(v2::PIDS_MAX).unwrap(),
            )
        }),
        Case::new("held", move || {
            let (mut current, mut max) = (
                dir.hold(v2::PIDS_CURRENT).unwrap(),
                dir.hold(v2::PIDS_MAX).unwrap(),
            );
            move || (current.read().unwrap(), max.read().unwrap())
        }),
    ];
    cases.extend(peers::cases(Work::Pids, subject));
    Some(Group::new("pids", &subject.pids, cases))
}
