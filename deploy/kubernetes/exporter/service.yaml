apiVersion: v1
kind: Service
metadata:
  name: cgstat-exporter
spec:
  # Each pod is scraped by itself, so there is nothing to balance.
  clusterIP: None
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
