//! What the status page says of a kill whose cgroup went before it was read.

use super::*;

#[test]
fn it_is_listed_under_its_parent_or_owned_up_to() {
    // Kernels before 5.2 are left out: nothing in their mounts shows that kills do not climb.
    for kernel in KERNELS.into_iter().filter(|&it| it != Kernel::V2Early) {
        let mut host = Host::new(kernel);
        host.create("/pool");
        let table = std::fs::read(host.files.path("/proc/1/mountinfo")).unwrap();
        host.files.write("/proc/self/mountinfo", table);
        let exporter = host.files.start(&[]);
        exporter.scrape();
        exporter.paused(|| {
            host.create("/pool/job");
            host.kill("/pool/job", 2);
            host.remove("/pool/job");
        });
        let page = exporter.get("/").text();
        let climbs = matches!(kernel, Kernel::V2 | Kernel::V2LocalForks);
        let finding = "<bdi>/pool</bdi> <span>2 processes killed in the last";
        let said = [finding, "went before they were read"].map(|words| page.contains(words));
        assert_eq!(said, [climbs, !climbs], "{kernel:?}");
    }
}
