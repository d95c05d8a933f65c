apiVersion: v1
kind: Namespace
metadata:
  name: cgstat
  labels:
    # The stricter levels forbid hostPath volumes.
    pod-security.kubernetes.io/enforce: privileged
