# Edit this file for your cluster, and run: kubectl apply -k deploy/kubernetes
# docs/kubernetes.md explains the choices.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

images:
  # No image is published: push your build, and give its name here.
  - name: cgstat-exporter
    newName: registry.example.com/cgstat-exporter

resources:
  # With the Prometheus Operator, replace this by with-operator or as-kubelet.
  - exporter

# Uncomment all that apply. containerd and CRI-O at their default paths need none.
components:
  # - components/k3s
  # - components/rke2
  # - components/k0s
  # - components/microk8s
  # - components/cri-dockerd
  # - components/selinux
