# Mounts the files of MicroK8s's own containerd, which are in the snap's common folder.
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
                  - name: microk8s-database
                    mountPath: /rootfs/var/snap/microk8s/common/var/lib/containerd/io.containerd.metadata.v1.bolt
                    readOnly: true
                  - name: microk8s-containerd
                    mountPath: /rootfs/var/snap/microk8s/common/run/containerd/io.containerd.runtime.v2.task
                    readOnly: true
                    recursiveReadOnly: IfPossible
            volumes:
              - name: microk8s-database
                hostPath:
                  path: /var/snap/microk8s/common/var/lib/containerd/io.containerd.metadata.v1.bolt
                  type: DirectoryOrCreate
              - name: microk8s-containerd
                hostPath:
                  path: /var/snap/microk8s/common/run/containerd/io.containerd.runtime.v2.task
                  type: DirectoryOrCreate
