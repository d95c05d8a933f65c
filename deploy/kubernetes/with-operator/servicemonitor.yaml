apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: cgstat-exporter
  labels: {app.kubernetes.io/name: cgstat-exporter}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cgstat-exporter}
  endpoints:
    - port: metrics
      interval: 30s
      honorLabels: true
      relabelings:
        # honorLabels alone would still give the exporter's own pod, namespace and container
        # to each series that has none, such as the root cgroup's, and sums would double.
        - {action: labeldrop, regex: pod|namespace|container|service|endpoint}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, targetLabel: job, replacement: cgstat}
