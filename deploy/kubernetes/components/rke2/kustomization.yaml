# Mounts the files of RKE2's own containerd. The database moves with RKE2's --data-dir.
# RKE2 is built on k3s, and keeps that name in /run.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: cgstat-exporter}
      spec:
        template:
          spec:
            containers:
              - name: exporter
                volumeMounts:
                  - name: rke2-database
                    mountPath: /rootfs/var/lib/rancher/rke2/agent/containerd/io.containerd.metadata.v1.bolt
                    readOnly: true
                  - name: k3s-containerd
                    mountPath: /rootfs/run/k3s/containerd/io.containerd.runtime.v2.task
                    readOnly: true
                    recursiveReadOnly: IfPossible
            volumes:
              - name: rke2-database
                hostPath:
                  path: /var/lib/rancher/rke2/agent/containerd/io.containerd.metadata.v1.bolt
                  type: DirectoryOrCreate
              - name: k3s-containerd
                hostPath:
                  path: /run/k3s/containerd/io.containerd.runtime.v2.task
                  type: DirectoryOrCreate
