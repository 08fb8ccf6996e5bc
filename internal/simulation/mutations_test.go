package simulation

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// make mutate is too slow for every change, but this much keeps its list from going out of date.
func TestEveryMutationStillApplies(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	files, _ := filepath.Glob("../../syncer/*.go") // The pattern is valid.
	var source strings.Builder
	for _, name := range files {
		if !strings.HasSuffix(name, "_test.go") {
			source.WriteString(read(name))
		}
	}
	for line := range strings.Lines(read("../../hack/mutations.txt")) {
		if old, found := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "- "); found && strings.Count(source.String(), old) != 1 {
			t.Errorf("hack/mutations.txt needs the syncer to have this exactly once: %s", old)
		}
	}
}
