//! Pods under the systemd driver, with containerd and CRI-O.

use super::*;

const POD: &str = "/kubepods.slice/kubepods-pod11111111_2222_3333_4444_555555555555.slice";
const WITHOUT_LABELS: &str = "-store_container_labels=false";

impl Rootfs {
    /// A sandbox if `name` is empty. Its PID is `number`.
    fn containerd(&self, state: &str, number: u32, name: &str) -> String {
        let bundle = format!(
            "{state}/io.containerd.runtime.v2.task/k8s.io/{}",
            id(number)
        );
        let annotations = json!({
            "io.kubernetes.cri.container-type": if name.is_empty() { "sandbox" } else { "container" },
            "io.kubernetes.cri.container-name": name,
            "io.kubernetes.cri.sandbox-name": "web-0",
            "io.kubernetes.cri.sandbox-namespace": "shop",
            if name.is_empty() { "io.kubernetes.cri.podsandbox.image-name" } else { "io.kubernetes.cri.image-name" }: "nginx:1",
            "kubectl.kubernetes.io/last-applied-configuration": SECRET,
        });
        self.write(&format!("{bundle}/config.json"), oci_config(annotations));
        self.write(&format!("{bundle}/init.pid"), number.to_string());
        let cgroup = self.cgroup(&format!("{POD}/cri-containerd-{}.scope", id(number)));
        self.process(number, &cgroup);
        cgroup
    }

    fn crio(&self, number: u32, name: &str) -> String {
        let bundle = format!(
            "/run/containers/storage/overlay-containers/{}/userdata",
            id(number)
        );
        let labels = json!({"io.kubernetes.container.name": name, "io.kubernetes.pod.name": "web-0", "io.kubernetes.pod.namespace": "shop", "app": "web"});
        let mut annotations = json!({"io.kubernetes.cri-o.Labels": labels.to_string(), "io.kubernetes.cri-o.Created": "2001-09-09T01:46:40.5Z"});
        let mut cgroup = format!("{POD}/crio-{}", id(number));
        if name == "POD" {
            annotations["io.kubernetes.cri-o.ContainerType"] = "sandbox".into();
            annotations["io.kubernetes.cri-o.Name"] = "k8s_web-0".into();
            annotations["io.kubernetes.cri-o.ContainerName"] = "k8s_POD_web-0".into();
        } else {
            annotations["io.kubernetes.cri-o.Name"] = format!("k8s_{name}_web-0").into();
            annotations["io.kubernetes.cri-o.ImageName"] = "shop:1".into();
            cgroup += ".scope";
            self.write(&format!("{bundle}/pidfile"), number.to_string());
            self.process(number, &self.cgroup(&format!("{cgroup}/container")));
            self.cgroup(&format!("{POD}/crio-conmon-{}.scope", id(number)));
        }
        self.write(&format!("{bundle}/config.json"), oci_config(annotations));
        self.cgroup(&cgroup)
    }
}

#[test]
fn containerd_has_kubelets_labels_and_one_set_of_traffic() {
    for state in ["/run/containerd", "/run/k3s/containerd"] {
        let host = Rootfs::new();
        let [sandbox, web] =
            [(10, ""), (11, "web")].map(|(number, name)| host.containerd(state, number, name));
        let scrape = host.once(&[WITHOUT_LABELS]);
        let expected = |number| {
            format!(
                "image=docker.io/library/nginx:1 name={} namespace=shop pod=web-0",
                id(number)
            )
        };
        assert_eq!(labels(&scrape, LAST_SEEN, &sandbox), expected(10));
        assert_eq!(
            labels(&scrape, LAST_SEEN, &web),
            format!("container=web {}", expected(11))
        );
        assert_eq!(labels(&scrape, LAST_SEEN, POD), "namespace=shop pod=web-0");
        assert_eq!(labels(&scrape, LAST_SEEN, "/kubepods.slice"), "");
        assert_eq!(values_of(&scrape, RECEIVED, "id"), [&sandbox]);

        host.containerd(state, 12, "");
        let scrape = host.once(&[]);
        assert_eq!(
            values_of(&scrape, RECEIVED, "pod"),
            ["web-0"],
            "with two sandboxes"
        );
        assert!(!scrape.text.contains(SECRET));
    }
}

#[test]
fn crio_reports_a_pods_traffic_once_with_or_without_a_sandbox() {
    let host = Rootfs::new();
    let web = host.crio(11, "web");
    host.crio(12, "client");
    let exporter = host.start(&[]);
    let scrape = exporter.scrape();
    assert_eq!(values_of(&scrape, RECEIVED, "id"), [POD]);
    let wanted = [
        ("id", &*web),
        ("container", "web"),
        ("name", "k8s_web_web-0"),
        ("image", "shop:1"),
        ("container_label_app", "web"),
    ];
    assert_eq!(
        scrape.value("container_creation_time_seconds", &wanted),
        Some(1e9)
    );

    let sandbox = host.crio(10, "POD");
    let scrape = exporter.scrape();
    assert_eq!(values_of(&scrape, RECEIVED, "id"), [&sandbox]);
    assert_eq!(
        names(&scrape),
        ["k8s_POD_web-0", "k8s_client_web-0", "k8s_web_web-0"]
    );
    assert_eq!(scrape.value(UNNAMED, &[]), Some(0.0));
    let expected = "container=POD interface=eth0 name=k8s_POD_web-0 namespace=shop pod=web-0";
    assert_eq!(
        labels(&host.once(&[WITHOUT_LABELS]), RECEIVED, &sandbox),
        expected
    );

    for (ended, left) in [(11, Some(12.0)), (12, None)] {
        fs::remove_dir_all(host.path(&format!("/proc/{ended}"))).unwrap();
        assert_eq!(exporter.scrape().value(RECEIVED, &[]), left);
    }
}

#[test]
fn a_pod_without_containers_is_named_from_kubelets_log_folder() {
    let host = Rootfs::new();
    host.cgroup(POD);
    host.write(
        "/var/log/pods/other_pod_99999999-2222-3333-4444-555555555555/web/0.log",
        "",
    );
    let exporter = host.start(&[]);
    assert_eq!(labels(&exporter.scrape(), LAST_SEEN, POD), "");
    host.write(
        "/var/log/pods/shop_web-0_11111111-2222-3333-4444-555555555555/web/0.log",
        "",
    );
    assert_eq!(
        labels(&exporter.scrape(), LAST_SEEN, POD),
        "namespace=shop pod=web-0"
    );
}
