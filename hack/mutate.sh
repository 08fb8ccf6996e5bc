#!/usr/bin/env bash
# Takes each safety check in hack/mutations.txt out of the syncer in turn, and shows that the simulation notices.
# Arguments name the mutations to try; the default is all. TANDEM_SEEDS is how many seeds one may survive.
# The checkout is never changed: the edited files are an overlay.
source "$(dirname "$0")/lib.sh"
own_tmpdir
seeds=${TANDEM_SEEDS:-3000}
failed=
tried=" "

# edit OLD NEW replaces the one place in the syncer that has OLD.
edit() {
  local file text found=
  for file in syncer/*.go; do
    [[ $file != *_test.go ]] || continue
    if [[ -e $TMPDIR/$file ]]; then text=$(<"$TMPDIR/$file"); else text=$(<"$file"); fi
    [[ $text == *"$1"* ]] || continue
    [[ -z $found && ${text#*"$1"} != *"$1"* ]] || return 1
    found=$file
    printf '%s%s%s\n' "${text%%"$1"*}" "$2" "${text#*"$1"}" >"$TMPDIR/$file"
  done
  [[ -n $found ]]
}

# build NAME compiles the simulation with the edits that have been made.
build() {
  local file pairs=
  for file in "$TMPDIR"/syncer/*.go; do
    [[ ! -e $file ]] || pairs+="${pairs:+,}\"$PWD/syncer/${file##*/}\":\"$file\""
  done
  echo "{\"Replace\":{$pairs}}" >"$TMPDIR/overlay.json"
  go test -c -vet=off -ldflags='-s -w' -overlay "$TMPDIR/overlay.json" -o "$TMPDIR/$1" ./internal/simulation
}

# try OLD NEW... prints what became of one mutation, and succeeds if it was caught.
try() {
  local line seed
  rm -f "$TMPDIR"/syncer/*
  while (($#)); do
    edit "$1" "$2" || { echo "DOES NOT APPLY: the syncer must have this exactly once: $1" && return 1; }
    shift 2
  done
  build mutant || { echo "DOES NOT COMPILE" && return 1; }
  TANDEM_SEED= TANDEM_SEEDS=$seeds "$TMPDIR/mutant" -test.run Promises >"$TMPDIR/log" 2>&1 && { echo "SURVIVED $seeds seeds" && return 1; }
  # Only a broken promise counts, and only in a seed that the syncer as it is gets through.
  if ! line=$(grep -a -m1 -o 'seed [0-9]* broke a promise: .*' "$TMPDIR/log"); then
    echo "FAILED WITHOUT BREAKING A PROMISE: $(grep -a -m1 -v '^ *---' "$TMPDIR/log")" && return 1
  fi
  read -r _ seed _ <<<"$line"
  TANDEM_SEED=$seed "$TMPDIR/original" -test.run Promises >/dev/null 2>&1 || { echo "SEED $seed FAILS WITHOUT THE MUTATION" && return 1; }
  echo "caught by seed $seed: ${line#*promise: }"
}

# finish tries the mutation that has just been read, if it was asked for.
finish() {
  [[ -n $name && (-z $wanted || " $wanted " == *" $name "*) ]] || return 0
  printf '%s: ' "$name"
  tried+="$name "
  try "${edits[@]}" || failed+=" $name"
}

mkdir "$TMPDIR/syncer"
build original
wanted=$* name=
while IFS= read -r -u 3 line; do
  case $line in
  '' | '#'*) ;;
  '- '* | '+ '*) edits+=("${line:2}") ;;
  *) finish && name=$line edits=() ;;
  esac
done 3<hack/mutations.txt
finish

for name in "$@"; do
  [[ $tried == *" $name "* ]] || { say "hack/mutations.txt has no mutation named $name." && failed+=" $name"; }
done
if [[ -n $failed ]]; then
  say "FAIL: not caught:$failed"
  exit 1
fi
