package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyTheUsersEditsCauseReconcilesWithTheCache(t *testing.T) {
	const want = `Without a version cache:
  version 1: write ONE
  version 2: nothing to do
  version 3: write TWO
  version 4: nothing to do
  version 5: write THREE
  version 6: nothing to do
  3 edits, 6 reconciles
With a version cache:
  version 1: write ONE
  version 3: write TWO
  version 5: write THREE
  3 edits, 3 reconciles
`
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
