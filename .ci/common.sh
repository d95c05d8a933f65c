# shellcheck shell=bash
# Sourced by every step.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# These hold the tools from PyPI and crates.io, outside the checkout so that they outlive it.
export venv=${XDG_CACHE_HOME:-$HOME/.cache}/cgstat-ci/venv
export cargo_tools=${venv%/*}/cargo
export PATH=$cargo_tools/bin:$PATH
export CARGO_TARGET_DIR=$PWD/target CARGO_INCREMENTAL=0

retry() { # COMMAND...: for downloads
  "$@" || { sleep 10; "$@"; } || { sleep 60; "$@"; }
}
