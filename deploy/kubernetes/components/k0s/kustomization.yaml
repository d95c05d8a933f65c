# Mounts the files of k0s's own containerd. The database moves with k0s's --data-dir.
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
                  - name: k0s-database
                    mountPath: /rootfs/var/lib/k0s/containerd/io.containerd.metadata.v1.bolt
                    readOnly: true
                  - name: k0s-containerd
                    mountPath: /rootfs/run/k0s/containerd/io.containerd.runtime.v2.task
                    readOnly: true
                    recursiveReadOnly: IfPossible
            volumes:
              - name: k0s-database
                hostPath:
                  path: /var/lib/k0s/containerd/io.containerd.metadata.v1.bolt
                  type: DirectoryOrCreate
              - name: k0s-containerd
                hostPath:
                  path: /run/k0s/containerd/io.containerd.runtime.v2.task
                  type: DirectoryOrCreate
