apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cgstat
resources:
  - namespace.yaml
  - daemonset.yaml
  - service.yaml
labels:
  - pairs: {app.kubernetes.io/name: cgstat-exporter}
    includeSelectors: true
images:
  # No image is published: push your build, and give its name as newName.
  - name: cgstat-exporter
    newTag: 0.1.0
