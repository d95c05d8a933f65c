# shellcheck shell=bash
# Sourced by .ci/run and .ci/full.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

logs=$(mktemp -d) background=''
trap '[[ -z $background ]] || kill -- "-$background" 2>/dev/null || true; rm -rf "$logs"' EXIT

step() { # NAME [ARG]...
  local began=$SECONDS
  echo "=== $*"
  bash ".ci/steps/$1" "${@:2}" 2>&1 | tee "$logs/$1"
  .ci/check-skips <"$logs/$1"
  echo "=== $1 passed in $((SECONDS - began)) s"
}

# Runs steps in turn, on the CPU time that the foreground leaves.
start_background() { # NAME...
  # Job control gives them a process group, which the trap can end as a whole.
  set -m
  (
    renice -n 19 -p $BASHPID >/dev/null
    for name; do step "$name"; done
  ) </dev/null &>"$logs/background" &
  set +m
  background=$!
}

finish_background() {
  local status=0
  wait "$background" || status=$?
  background=''
  cat "$logs/background"
  return $status
}

installs=(10-install)
# The semver step leads because it does not lock target/debug, which the guests' script needs as
# it starts.
builds=(75-semver 30-lint-rust 32-portability 33-features 35-build-unit-tests)

checks() { # [GUEST_SUITE]...
  local name
  for name in "${installs[@]}"; do step "$name"; done
  step 20-lint-scripts

  start_background 22-fetch-guests
  step 25-build-for-guests
  finish_background

  # A guest uses one core and often waits. Compiling fills the gaps, but tests with deadlines would
  # starve there.
  start_background "${builds[@]}"
  step 60-guest-tests "$@"
  finish_background

  step 40-unit-tests
  step 50-system-tests
}
