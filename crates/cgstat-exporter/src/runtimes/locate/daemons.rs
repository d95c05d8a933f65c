//! The runtimes' daemons that run on the host. They are searched for once, and then remembered.

use crate::host::{Census, Daemon, Daemons};
use crate::lock::lock;
use crate::model::{Pid, number};
use crate::runtimes::context::Context;

pub const DOCKERD: &str = "dockerd";
pub const CONTAINERD: &str = "containerd";
pub const CRIO: &str = "crio";
const PID_FILES: [&str; 1] = ["/run/docker.pid"];

/// The processes of `program` whose real user is `uid`.
pub fn running(program: &str, uid: u32, context: &Context) -> Vec<Daemon> {
    with_all(context, |all| {
        let all = all.unwrap_or_default().iter();
        all.filter(|it| it.uid == uid && it.arguments.program() == program.as_bytes())
            .cloned()
            .collect()
    })
}

/// Whether the host's processes are in sight, and none of them is `program`.
pub fn is_absent(program: &str, context: &Context) -> bool {
    let is_it = |daemon: &Daemon| daemon.arguments.program() == program.as_bytes();
    with_all(context, |all| !all.unwrap_or_default().iter().any(is_it)) && are_in_sight(context)
}

pub fn are_in_sight(context: &Context) -> bool {
    with_all(context, |all| all.is_some()) && !context.host.has_foreign_procfs()
}

/// The users that run a daemon.
pub fn users(context: &Context) -> Vec<u32> {
    with_all(context, |all| {
        all.unwrap_or_default().iter().map(|it| it.uid).collect()
    })
}

/// Makes the next question search again.
pub fn forget(context: &Context) {
    *lock(&context.host.daemons) = None;
}

/// The same, if a PID file shows that a daemon has started since the last search.
pub fn forget_if_restarted(context: &Context) {
    lock(&context.host.daemons).take_if(|known| known.expected != expected(context));
}

fn expected(context: &Context) -> Vec<Pid> {
    let read = |file| {
        let text = context.host.read(file);
        let _ = (text.as_ref()).map_err(|&fault| context.unless_shortage(fault));
        number(text.ok()?.trim_ascii())
    };
    PID_FILES.into_iter().filter_map(read).collect()
}

fn with_all<T>(context: &Context, ask: impl FnOnce(Option<&[Daemon]>) -> T) -> T {
    let mut known = lock(&context.host.daemons);
    let mut census = None;
    let daemons = known.get_or_insert_with(|| {
        let census = census.insert(Census::of(context.host.path("/proc")));
        let expected = expected(context);
        let running = census.daemons(&[DOCKERD, CONTAINERD, CRIO], &expected);
        Daemons { running, expected }
    });
    let answer = ask(daemons.running.as_deref());
    if let Some(fault) = census.and_then(|census| census.shortage) {
        let _ = context.unless_shortage(fault);
        *known = None;
    }
    answer
}
