#!/usr/bin/env bash
# Lists the tests that were skipped in the last run of ctest in each build folder, with the reasons.
#
# Every kind of test reports a skip as a line of TAP, "ok - NAME # SKIP REASON": Criterion's with
# cr_skip_test(), Node's with the option `skip`, and a script by printing the line.
#
#   tests/skipped.sh BUILD_FOLDER...
set -euo pipefail
shopt -s nullglob
for build in "$@"; do
  reports=("$build"/Testing/Temporary/{LastTest.lo[g],*.tap})
  ((${#reports[@]})) || continue
  skips=$(sed -nE 's/^ *ok( [0-9]+)? - (.*[^ ]) +# SKIP ?(.*)/  \2: \3/p' "${reports[@]}")
  if [[ $skips ]]; then
    printf 'SKIPPED in %s:\n%s\n' "$build" "$skips"
  else
    echo "No test was skipped in $build."
  fi
done
