//! The views of a [`Cgroup`], held and not, and the budget beside other crates' answers.

use std::hint::black_box;
use std::path::Path;

use cgstat::{Budget, Cgroup, HeldCgroup, Part, Result};

use crate::subject::Subject;
use crate::{Case, Comparison, Group, Ratio, bare, forever, peers};

const AGAINST_BARE: Comparison = Comparison {
    case: "held",
    against: &[bare::NAME],
    ratio: Ratio::Time,
};

const AGAINST_UNHELD: Comparison = Comparison {
    case: "held",
    against: &["unheld"],
    ratio: Ratio::Speed,
};

/// Reads one part in both ways. The results stay behind `black_box`, so that parts have one type.
#[derive(Clone, Copy)]
struct View {
    name: &'static str,
    part: Part,
    unheld: fn(&Cgroup) -> bool,
    held: fn(&mut HeldCgroup) -> bool,
}

macro_rules! view {
    ($method:ident, $part:ident) => {
        View {
            name: concat!("view: ", stringify!($method)),
            part: Part::$part,
            unheld: |cgroup| succeeded(&cgroup.$method()),
            held: |held| succeeded(&held.$method()),
        }
    };
}

const VIEWS: [View; 6] = [
    view!(memory, Memory),
    view!(cpu, Cpu),
    view!(io, Io),
    view!(pids, Pids),
    view!(pressure, Pressure),
    view!(budget, Budget),
];

fn succeeded<T>(result: &Result<T>) -> bool {
    black_box(result).is_ok()
}

pub fn groups(subject: Option<&Subject>) -> Vec<Group> {
    let mut groups = subject.map_or_else(Vec::new, |subject| of_cgroup(subject.cgroup));
    groups.extend(own_budget());
    bare::add_to(&mut groups);
    groups
}

fn of_cgroup(cgroup: &'static Cgroup) -> Vec<Group> {
    let (views, absent): (Vec<_>, Vec<_>) = VIEWS.into_iter().partition(|it| (it.unheld)(cgroup));
    for view in absent {
        eprintln!("skipped: {}, which the cgroup lacks", view.name);
    }
    let views = forever(views);
    let alone = |view: &'static View| {
        let mut group = group(view.name, cgroup, std::slice::from_ref(view));
        if view.part == Part::Budget && cgroup.path() == Path::new("/") {
            add_sysinfo(&mut group, peers::sysinfo_of_top());
        }
        group
    };
    let mut groups: Vec<_> = views.iter().map(alone).collect();
    groups.push(group("view: all", cgroup, views));
    groups
}

fn group(name: &'static str, cgroup: &'static Cgroup, views: &'static [View]) -> Group {
    let parts: Vec<_> = views.iter().map(|view| view.part).collect();
    let cases = vec![
        Case::shared("unheld", move || {
            assert!(views.iter().all(|view| (view.unheld)(cgroup)));
        }),
        Case::new("held", move || {
            let mut held = cgroup.hold_only(&parts).unwrap();
            move || assert!(views.iter().all(|view| (view.held)(&mut held)))
        }),
    ];
    let mut group = Group::new(name, cgroup.path(), cases);
    group.comparisons.extend([AGAINST_BARE, AGAINST_UNHELD]);
    group
}

/// The budget of this process, which is the one that other crates can be asked for too.
fn own_budget() -> Option<Group> {
    let Ok(cgroup) = Cgroup::current().map(forever) else {
        eprintln!("skipped: this process's own budget, as its cgroup is not visible");
        return None;
    };
    let cases = vec![
        Case::shared("Budget::current", || Budget::current().unwrap()),
        Case::shared("unheld", move || cgroup.budget().unwrap()),
        Case::new("held", || {
            let mut held = Budget::hold().unwrap();
            move || assert!(succeeded(&held.read()))
        }),
    ];
    let mut group = Group::new("own budget", cgroup.path(), cases);
    group.comparisons.push(AGAINST_BARE);
    add_sysinfo(&mut group, peers::sysinfo_of_process());
    if cgroup.path() == Path::new("/") {
        add_sysinfo(&mut group, peers::sysinfo_of_top());
    }
    group.cases.extend(peers::own_limits());
    Some(group)
}

fn add_sysinfo(group: &mut Group, case: Option<Case>) {
    if let Some(case) = case {
        group.comparisons.push(Comparison {
            case: "held",
            against: forever([case.name]),
            ratio: Ratio::Speed,
        });
        group.cases.push(case);
    }
}
