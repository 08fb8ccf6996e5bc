#!/usr/bin/env bash
# Has adapters/controllerruntime require the library at a commit of this checkout, by default the tip of main.
# Run it once the adapter needs something new of the library and that is on main: a rebase would change the commit.
source "$(dirname "$0")/lib.sh"

module=github.com/tandem/tandem
commit=$(git rev-parse --verify "${1:-main}^{commit}")
if ! git merge-base --is-ancestor "$commit" main; then
  say "$commit is not on main, so the adapter's users could not fetch it."
  exit 1
fi

# The commit comes from this checkout, so it need not have been pushed yet.
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$PWD.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
export GIT_ALLOW_PROTOCOL=file GOPRIVATE=$module GOWORK=off
cd adapters/controllerruntime
go mod edit -require "$module@$commit"
go mod tidy
