#!/usr/bin/env bash
# Runs one benchmark in each folder, one after another, and prints only its report, or all output if it fails.
#   hack/bench.sh BENCHMARK FOLDER...
source "$(dirname "$0")/lib.sh"

benchmark=$1
shift
report=': met$|: MISSED$| \(no target\)$'

status=0
for folder in "$@"; do
  if output=$(cd "$folder" && go test -run '^$' -bench "^$benchmark\$" -benchtime 1x 2>&1) && grep -Eq "$report" <<<"$output"; then
    # go test may have begun the line with the benchmark's name.
    grep -E "$report" <<<"$output" | sed -E 's/^Benchmark[^[:space:]]*[[:space:]]+//'
  else
    say "$output"
    say "FAIL: $benchmark in $folder failed or reported nothing"
    status=1
  fi
done
exit "$status"
