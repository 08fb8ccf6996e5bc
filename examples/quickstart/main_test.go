package main

import (
	"strings"
	"testing"
)

func TestStoryRunsToItsEnd(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, out.String())
	}
	rest := out.String()
	t.Log(rest)
	for _, want := range []string{
		"only in memory",
		"upper: claim db Bound, 1Gi",
		"4 writes and 0 reads",
		"upper: claim db Bound, 5Gi",
		"upper: no claim; volume Released, Retain",
		`disk holds "precious rows"`,
		"lower: claim db-2 Bound, 5Gi",
		`disk holds "precious rows"`,
		"lower: no claim; no volume; disk destroyed",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("the story lacks %q, or has it out of order", want)
		}
	}
	if lines := strings.Count(out.String(), "\n"); lines > 24 {
		t.Errorf("the story has %d lines, which is more than a screen", lines)
	}
}
