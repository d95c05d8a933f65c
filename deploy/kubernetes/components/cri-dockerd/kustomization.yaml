# Mounts Docker's records of its containers, in which cri-dockerd stores the pods' names as labels.
# The folder moves with Docker's data-root.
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
                  - name: docker
                    mountPath: /rootfs/var/lib/docker/containers
                    readOnly: true
                    # Docker mounts each pod's /dev/shm below this folder, and a private copy of
                    # such a mount would outlive the pod. This rules out recursiveReadOnly.
                    mountPropagation: HostToContainer
            volumes:
              - name: docker
                hostPath: {path: /var/lib/docker/containers, type: DirectoryOrCreate}
