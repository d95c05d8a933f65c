//! What the kernel was booted without.

use cgstat::Hierarchy;
use nix::libc::EOPNOTSUPP;

use crate::host::files::{lines, words};
use crate::host::{Fault, Host};
use crate::telemetry::{Missing, Topic};

pub const COMMAND_LINE: &str = "the kernel's command line (/boot/firmware/cmdline.txt or /boot/cmdline.txt \
    on a Raspberry Pi, GRUB_CMDLINE_LINUX in /etc/default/grub elsewhere)";

/// Whether `/proc/cgroups` has the controller on. It lists only those that are built for v1.
pub fn is_enabled(host: &Host, v1_name: &str) -> Option<bool> {
    let table = host.read("/proc/cgroups").ok()?;
    let row = lines(&table).find(|row| words(row).next() == Some(v1_name.as_bytes()))?;
    Some(words(row).nth(3)? != b"0")
}

/// Whether the command line turns it off. A Raspberry Pi's firmware adds `cgroup_disable=memory`,
/// which that kernel lets `cgroup_enable=memory` undo.
pub fn is_disabled(host: &Host, name: &str) -> bool {
    has_option(host, "cgroup_disable=", name) && !has_option(host, "cgroup_enable=", name)
}

fn has_option(host: &Host, key: &str, value: &str) -> bool {
    let line = host.read("/proc/cmdline").unwrap_or_default();
    let lists = words(&line).filter_map(|word| word.strip_prefix(key.as_bytes()));
    (lists.flat_map(|list| list.split(|&byte| byte == b','))).any(|it| it == value.as_bytes())
}

/// Is silent where no boot option would help: without cgroup v2, or in a kernel built without PSI.
pub fn check_pressure(host: &Host, hierarchy: &Hierarchy, missing: &Missing) {
    let Some(tree) = hierarchy.unified() else {
        return;
    };
    let is_off = match host.read("/proc/pressure/cpu") {
        Err(Fault::Os(EOPNOTSUPP)) => true,
        // A procfs may also be mounted without it.
        Err(Fault::Missing) if !tree.path().join("cpu.pressure").exists() => {
            has_option(host, "psi=", "0") || is_built_with_psi_off(host)
        }
        _ => false,
    };
    let cure = match is_off {
        true => "put psi=1 on",
        false if is_disabled(host, "pressure") => "remove cgroup_disable=pressure from",
        false => return,
    };
    let message = format_args!(
        "pressure is left out, because the kernel has it off: {cure} {COMMAND_LINE} and reboot, or pass --no-collector.pressure"
    );
    missing.report(Topic::Controllers, "pressure", message);
}

fn is_built_with_psi_off(host: &Host) -> bool {
    let release = host.read("/proc/sys/kernel/osrelease").unwrap_or_default();
    let release = String::from_utf8_lossy(release.trim_ascii());
    let config = (host.read(&format!("/boot/config-{release}")))
        .or_else(|_| host.read(&format!("/lib/modules/{release}/config")));
    config.is_ok_and(|it| lines(&it).any(|line| line == b"CONFIG_PSI_DEFAULT_DISABLED=y"))
        && !has_option(host, "psi=", "1")
}
