# Shared by the scripts in this folder. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tools=$PWD/.tools

kubernetes_version=1.34.3

say() { echo "$*" >&2; }

# modules prints the folder of each Go module, the root first.
modules() {
  find . -type d \( -name '.?*' -o -name testdata \) -prune -o -name go.mod -exec dirname {} \; | LC_ALL=C sort
}

# find_conda prints the first conda client on the PATH, and fails if there is none.
find_conda() { type -P micromamba || type -P mamba || type -P conda; }

# conda_installed NAME succeeds if an installation into .tools/NAME ran to its end.
conda_installed() { [[ -e $tools/$1/.complete ]]; }

# conda_install NAME PACKAGE... installs the packages from conda-forge into .tools/NAME, unless they are there.
conda_install() {
  local name=$1 conda log
  shift
  conda_installed "$name" && return
  if ! conda=$(find_conda); then
    say "Cannot install $*: none of micromamba, mamba and conda is on the PATH."
    return 1
  fi
  say "Installing $* from conda-forge into .tools/$name"
  rm -rf "${tools:?}/$name"
  mkdir -p "$tools"
  if ! log=$("$conda" create --yes --quiet --prefix "$tools/$name" --override-channels --channel conda-forge "$@" 2>&1); then
    say "$log"
    say "Could not install $*."
    return 1
  fi
  touch "$tools/$name/.complete"
}

# install_kubernetes VERSION prints the folder with that version's binaries.
install_kubernetes() {
  conda_install "kubernetes-$1" "kubernetes-server=$1" "kubernetes-client=$1" etcd && echo "$tools/kubernetes-$1/bin"
}

# find_assets prints the folder with the binaries that tests use: KUBEBUILDER_ASSETS, or else one in .tools. It prints
# nothing if there is no way to get them, and fails if an installation does.
find_assets() {
  local name
  if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
    for name in etcd kube-apiserver kube-controller-manager kube-scheduler ""; do
      [[ -x $KUBEBUILDER_ASSETS/$name ]] || break
    done
    if [[ -z $name ]]; then
      (cd "$KUBEBUILDER_ASSETS" && pwd)
      return
    fi
    say "Not using KUBEBUILDER_ASSETS: there is no $name in $KUBEBUILDER_ASSETS."
  fi
  if conda_installed "kubernetes-$kubernetes_version" || find_conda >/dev/null; then
    install_kubernetes "$kubernetes_version"
  fi
}

# install_node unpacks what a real node needs from Debian's packages into .tools/node, which changes nothing else on the
# machine. Without root or apt it does nothing, and the tests say why they are skipped.
install_node() {
  local dir=$tools/node deb
  if [[ -e $dir/.complete ]] || ((EUID != 0)) || ! type -P apt-get >/dev/null; then
    return
  fi
  say "Unpacking containerd, runc and busybox from Debian into .tools/node"
  rm -rf "$dir"
  mkdir -p "$dir"/apt/lists/partial
  local apt=(apt-get -qq -o "Dir::State::Lists=$dir/apt/lists" -o "Dir::Cache=$dir/apt" -o APT::Sandbox::User=root)
  "${apt[@]}" update >&2 || return
  (cd "$dir/apt" && "${apt[@]}" download containerd runc busybox-static >&2) || return
  for deb in "$dir"/apt/*.deb; do
    dpkg-deb --extract "$deb" "$dir" || return
  done
  rm -r "$dir/apt"
  touch "$dir/.complete"
}

# build_csi_programs RACE NAME... builds stock CSI programs into .tools, for tests with or without the race detector.
# Test packages that ran at once would each compile them, and against their time limit.
build_csi_programs() { GOGC=400 go run -C test -race="$1" ./internal/stock/build "${@:2}"; }

# own_tmpdir gives the script a TMPDIR that goes when it exits, with whatever a crashed test left there.
own_tmpdir() {
  TMPDIR=$(mktemp -d)
  export TMPDIR
  trap 'rm -rf "$TMPDIR"' EXIT
}

# timed STAGE COMMAND... runs the command and says how long it took, also in the file that STAGE_TIMES names.
timed() {
  local stage=$1 began=$SECONDS outcome=ok
  shift
  say "Starting: $stage"
  "$@" || outcome=FAIL
  printf '%-4s %4ds  %s\n' "$outcome" $((SECONDS - began)) "$stage" | tee -a "${STAGE_TIMES:-/dev/null}" >&2
  [[ $outcome == ok ]]
}

# each_module VERB COMMAND MODULE... runs the command in every one of the modules, and fails if it failed in any.
each_module() {
  local verb=$1 command=$2 module status=0
  shift 2
  for module; do
    (cd "$module" && timed "$verb $module" "$command") || status=1
  done
  return "$status"
}

# side_by_side FIRST SECOND runs two commands at once, and fails if either does. The second one's output is shown last.
# Nothing flows through the pipe. It is there because a job started with & would ignore Ctrl-C.
side_by_side() {
  local log status=0
  log=$(mktemp)
  "$2" >"$log" 2>&1 | "$1" || status=1
  cat "$log"
  rm "$log"
  return "$status"
}

# go_test runs tests uncached, since Go cannot see a change in the binaries that they start.
# make lint does the vetting, debug tables take long to link, and most tests wait more than they work.
go_test() { go test -race -count=1 -vet=off -ldflags=-w -parallel=8 -timeout=20m "$@"; }
