# Mounts the files of k3s's own containerd. The database moves with k3s's --data-dir.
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
                  - name: k3s-database
                    mountPath: /rootfs/var/lib/rancher/k3s/agent/containerd/io.containerd.metadata.v1.bolt
                    readOnly: true
                  - name: k3s-containerd
                    mountPath: /rootfs/run/k3s/containerd/io.containerd.runtime.v2.task
                    readOnly: true
                    recursiveReadOnly: IfPossible
            volumes:
              - name: k3s-database
                hostPath:
                  path: /var/lib/rancher/k3s/agent/containerd/io.containerd.metadata.v1.bolt
                  type: DirectoryOrCreate
              - name: k3s-containerd
                hostPath:
                  path: /run/k3s/containerd/io.containerd.runtime.v2.task
                  type: DirectoryOrCreate
