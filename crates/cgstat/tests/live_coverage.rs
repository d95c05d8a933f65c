//! Fails for any file of the running kernel that has no typed reader and is not excluded.

mod catalog;

use cgstat::{Controller, Hierarchy};

#[test]
#[ignore = "reads every cgroup of the running kernel; run it in a test guest"]
fn live_coverage() {
    use Controller::*;

    let hierarchy = Hierarchy::discover().unwrap();
    let controllers = [
        Cpu, Cpuacct, Cpuset, Memory, Io, Pids, Hugetlb, Freezer, Rdma, Misc, Devices, NetCls,
        NetPrio,
    ];
    let mut mounts: Vec<_> = controllers
        .iter()
        .filter_map(|&c| hierarchy.mount(c))
        .chain(hierarchy.unified())
        .collect();
    mounts.sort_by_key(|mount| mount.path());
    mounts.dedup();

    let root = hierarchy.root().unwrap();
    let mut paths = vec![root.path().to_owned()];
    paths.extend(
        root.descendants()
            .map(|cgroup| cgroup.unwrap().path().to_owned()),
    );
    assert!(
        paths.len() > 1,
        "most files exist only below the root, and there is no cgroup there"
    );

    let (mut files, mut complaints) = (0, Vec::new());
    for mount in mounts {
        let dirs = paths
            .iter()
            .map(|path| mount.path().join(path.strip_prefix("/").unwrap()));
        for dir in dirs.filter(|dir| dir.is_dir()) {
            let (count, found) = catalog::audit(&dir, mount.version());
            files += count;
            complaints.extend(found);
        }
    }
    println!(
        "{:?}: read {files} files of {} cgroups",
        hierarchy.mode(),
        paths.len()
    );
    assert!(files > 0);
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}
