# shellcheck shell=bash
# Sourced by every step.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Holds the Python tools, outside the checkout so that it outlives it.
export venv=${XDG_CACHE_HOME:-$HOME/.cache}/cgstat-ci/venv
export CARGO_TARGET_DIR=$PWD/target CARGO_INCREMENTAL=0

retry() { # COMMAND...: for downloads
  "$@" || { sleep 10; "$@"; } || { sleep 60; "$@"; }
}
