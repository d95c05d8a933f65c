apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cgstat-exporter
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: exporter
          image: cgstat-exporter
          # Sizes would take a capability and every container's files, and kubelet already walks
          # those to enforce its limits on ephemeral storage. docs/kubernetes.md has the steps.
          args: [--no-collector.disk, --collector.peaks]
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 5
          resources:
            requests: {cpu: 10m, memory: 48Mi}
            limits: {memory: 256Mi}
          securityContext:
            # Root owns the runtimes' files. No capability is needed.
            runAsUser: 0
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - name: cgroups
              mountPath: /rootfs/sys/fs/cgroup
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: proc
              mountPath: /rootfs/proc
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: containerd-database
              mountPath: /rootfs/var/lib/containerd/io.containerd.metadata.v1.bolt
              readOnly: true
            - name: containerd
              mountPath: /rootfs/run/containerd/io.containerd.runtime.v2.task
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: cri-o
              mountPath: /rootfs/run/containers/storage/overlay-containers
              readOnly: true
              recursiveReadOnly: IfPossible
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        # None holds a runtime's API socket. Those that a node lacks are made, and stay empty.
        - name: containerd-database
          hostPath: {path: /var/lib/containerd/io.containerd.metadata.v1.bolt, type: DirectoryOrCreate}
        - name: containerd
          hostPath: {path: /run/containerd/io.containerd.runtime.v2.task, type: DirectoryOrCreate}
        - name: cri-o
          hostPath: {path: /run/containers/storage/overlay-containers, type: DirectoryOrCreate}
