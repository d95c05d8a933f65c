# The exporter, Prometheus and Grafana on one Docker host. See docs/install.md.
name: cgstat

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  exporter:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # Here it outlasts a `command` of your own, whose flags come later and so win.
    entrypoint: [/cgstat-exporter, --collector.peaks]
    ports: ["127.0.0.1:8080:8080"]
    # For the sizes of folders that belong to other users than root.
    cap_add: [DAC_READ_SEARCH]
    volumes:
      - /sys/fs/cgroup:/rootfs/sys/fs/cgroup:ro
      # For network counters.
      - /proc:/rootfs/proc:ro
      # For users' names.
      - /etc/passwd:/rootfs/etc/passwd:ro
      # For names, states and sizes. Without rslave, the exporter would keep the filesystems of
      # other containers mounted after they have stopped.
      - ${DOCKER_DATA_ROOT:-/var/lib/docker}:/rootfs/var/lib/docker:ro,rslave
      # For the writable layers of Docker's containerd image store.
      - ${CONTAINERD_ROOT:-/var/lib/containerd}:/rootfs/var/lib/containerd:ro

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.3
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.4.13
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Everyone may look, and there is no account whose password could be guessed.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cgstat.json
      # Nothing is reported or downloaded.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    tmpfs: [/tmp]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  prometheus:
  grafana:
