# Gives the series the labels by which kube-prometheus selects kubelet's cAdvisor.
# Stop scraping kubelet's /metrics/cadvisor first, or every sum doubles.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../with-operator
patches:
  - target: {kind: ServiceMonitor}
    patch: |
      - op: add
        path: /spec/endpoints/0/relabelings/-
        value: {action: replace, targetLabel: job, replacement: kubelet}
      - op: add
        path: /spec/endpoints/0/relabelings/-
        value: {action: replace, targetLabel: metrics_path, replacement: /metrics/cadvisor}
