//! Which kernels tell inotify when a pressure trigger fires.
//!
//! That came with Linux commit aff037078eca, "sched/psi: use kernfs polling functions for PSI
//! trigger polling". A trial cannot show whether a kernel has it, as another program's write to the
//! file looks just like an announcement. So the version decides, and a doubt counts as no.

use nix::sys::utsname::uname;

pub(super) fn announces_triggers() -> bool {
    uname().is_ok_and(|name| {
        announces(
            &name.release().to_string_lossy(),
            &name.version().to_string_lossy(),
        )
    })
}

/// Takes what `uname -r` and `uname -v` print.
fn announces(release: &str, build: &str) -> bool {
    // Debian calls every 6.1 kernel 6.1.0, and gives the true version with the build.
    let version = match build.split_once(" Debian ") {
        Some((_, version)) if release.starts_with("6.1.0-") => version,
        _ => release,
    };
    let mut numbers = version
        .split(['.', '-', '+', '_'])
        .map_while(|part| part.parse::<u32>().ok());
    let version = [(); 3].map(|()| numbers.next().unwrap_or(0));
    version >= [6, 4, 7] || ([6, 1, 42]..[6, 2, 0]).contains(&version)
}

#[cfg(test)]
mod tests {
    use super::announces;

    #[test]
    fn only_releases_that_have_the_commit_announce() {
        for release in [
            "6.1.42",
            "6.1.112+",
            "6.4.7-arch1-1",
            "6.5.0-9-generic",
            "6.12.9+deb13-amd64",
            "7.0",
        ] {
            assert!(announces(release, "#1 SMP"), "{release}");
        }
        for release in [
            "5.10.230",
            "5.15.0-130-generic",
            "6.1.41",
            "6.1.0-50-amd64",
            "6.2.0-39-generic",
            "6.3.13",
            "6.4.6",
            "6",
            "",
            "x.7.7",
        ] {
            assert!(!announces(release, "#1 SMP"), "{release}");
        }
    }

    #[test]
    fn debian_gives_its_version_with_the_build() {
        let build = |version| format!("#1 SMP PREEMPT_DYNAMIC Debian {version} (2023-09-07)");
        assert!(announces("6.1.0-12-amd64", &build("6.1.52-1")));
        assert!(!announces("6.1.0-11-amd64", &build("6.1.38-4")));
        assert!(!announces("5.10.0-25-amd64", &build("5.10.191-1")));
    }
}
