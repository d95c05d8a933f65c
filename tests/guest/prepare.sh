# shellcheck shell=bash
# Sourced by the scripts that start a runtime in a guest.

die() { echo "${0##*/}: $*" >&2; exit 2; }

await() { # COMMAND...: retry until it succeeds
  local end=$((SECONDS + 300))
  until "$@" &>/dev/null; do
    ((SECONDS < end)) || { tail -n 20 /var/log/*.log >&2 || true; die "gave up waiting for: $*"; }
    sleep 1
  done
}

# Lays a cache of tests/guest/unpack over /usr, and makes a BusyBox tree and an archive of it.
prepare() { # CACHE_NAME
  local cache
  mountpoint -q /status || die "runs only inside a guest of tests/guest/vm"
  [[ ! -e /disk/lib ]] || die "a runtime was already started in this guest"
  cache=$(findmnt -lnt 9p -o TARGET | grep -m1 "/cgvm/$1-") ||
    die "no runtimes here: give vm --ro the folder that fetch prints (see --help)"
  modprobe -a overlay br_netfilter
  mount -t overlay -o "lowerdir=$cache/usr:/usr" overlay /usr
  mount --make-rshared /
  [[ ! -d $cache/etc/containers ]] || cp -r "$cache/etc/containers" /etc/
  touch /etc/resolv.conf
  hostname guest
  mkdir -p /var/log /disk/{lib,image/{bin,tmp}}
  mount --bind /disk/lib /var/lib
  cp /boot/busybox /disk/image/bin/
  chroot /disk/image /bin/busybox --install -s /bin
  tar -C /disk/image -cf /disk/rootfs.tar .
}

# shellcheck disable=SC2120 # Some callers have no option.
start_dockerd() { # [OPTION]...
  # In the v2 root cgroup, dockerd would conclude that swap cannot be limited.
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir /sys/fs/cgroup/daemons && echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
  fi
  setsid containerd &>/var/log/containerd.log &
  await test -S /run/containerd/containerd.sock
  setsid dockerd --containerd /run/containerd/containerd.sock "$@" &>/var/log/dockerd.log &
  await docker version
}
