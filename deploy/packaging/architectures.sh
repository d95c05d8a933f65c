# shellcheck shell=sh disable=SC2034 # The scripts that source this file use its variables.
# The architectures that are packaged, under the names that Docker gives them.

architectures='amd64 arm64 armv7'

# Sets what Rust, GCC, Debian and rpm call an architecture.
architecture() { # NAME
  case $1 in
    amd64) rust_target=x86_64-unknown-linux-gnu gnu_target=x86_64-linux-gnu debian_name=amd64 rpm_name=x86_64 ;;
    arm64) rust_target=aarch64-unknown-linux-gnu gnu_target=aarch64-linux-gnu debian_name=arm64 rpm_name=aarch64 ;;
    armv7) rust_target=armv7-unknown-linux-gnueabihf gnu_target=arm-linux-gnueabihf debian_name=armhf rpm_name=armv7hl ;;
    *)
      echo "${0##*/}: '$1' is not one of the architectures $architectures" >&2
      exit 2
      ;;
  esac
}
