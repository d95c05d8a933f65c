//! Says what would let this process read a file that is closed to it.

use std::sync::OnceLock;

use super::files::word_after;

/// `CAP_DAC_OVERRIDE` and `CAP_DAC_READ_SEARCH`, either of which will do.
const MAY_READ_ALL: u64 = 0b110;

/// `is_roots` tells whether the file belongs to root, who then needs no capability.
pub fn cure_for_denial(is_roots: bool) -> &'static str {
    static MAY_READ: OnceLock<bool> = OnceLock::new();
    let may_read = MAY_READ.get_or_init(|| {
        let status = std::fs::read("/proc/self/status").unwrap_or_default();
        let mask = word_after(&status, "CapEff:").and_then(|mask| str::from_utf8(mask).ok());
        mask.and_then(|mask| u64::from_str_radix(mask, 16).ok())
            .is_some_and(|mask| mask & MAY_READ_ALL != 0)
    });
    cure(nix::unistd::geteuid().is_root(), *may_read, is_roots)
}

fn cure(is_root: bool, may_read: bool, is_roots: bool) -> &'static str {
    match (may_read, is_root, is_roots) {
        (true, ..) => {
            "CAP_DAC_READ_SEARCH is not enough here: under SELinux add --security-opt label=disable, and under a user namespace --userns=host"
        }
        (false, true, _) => {
            "give the exporter CAP_DAC_READ_SEARCH (--cap-add DAC_READ_SEARCH), or under SELinux --security-opt label=disable"
        }
        (false, false, true) => {
            "run as root (--user 0), which needs no capabilities, or with CAP_DAC_READ_SEARCH (AmbientCapabilities= in a unit)"
        }
        (false, false, false) => {
            "give the exporter CAP_DAC_READ_SEARCH (AmbientCapabilities= in a unit, or --user 0 --cap-add DAC_READ_SEARCH)"
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_one_whom_it_would_help_is_told_to_run_as_root() {
        for case in 0..8 {
            let [is_root, may_read, is_roots] = [1, 2, 4].map(|bit| case & bit != 0);
            let cure = super::cure(is_root, may_read, is_roots);
            assert_eq!(cure.contains("as root"), !is_root && !may_read && is_roots);
            assert_eq!(cure.contains("SELinux"), is_root || may_read);
        }
    }
}
