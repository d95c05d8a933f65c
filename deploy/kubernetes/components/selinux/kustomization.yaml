# For nodes on which the runtime confines containers with SELinux. The default type, container_t,
# may read cgroups, but neither the runtime's files nor other processes' entries in /proc.
# SELinux does not confine spc_t. The pod still has no capability, and its mounts stay read-only.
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
                securityContext:
                  seLinuxOptions: {type: spc_t}
