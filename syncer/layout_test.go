package syncer_test

import (
	"go/build"
	"os"
	"slices"
	"strings"
	"testing"
)

// mayImport lists, for each part, the other parts that it may import. docs/architecture.md gives the reasons.
var mayImport = map[string][]string{
	"record":    nil,
	"engine":    nil,
	"plan":      {"record"},
	"loop":      {"record", "plan"},
	"gather":    {"record", "plan", "loop"},
	"cluster":   {"record"},
	"driver":    {"record", "plan", "loop", "gather", "cluster", "engine"},
	"volume":    {"record", "plan", "loop", "gather", "cluster", "engine", "driver"},
	"snapshot":  {"record", "plan", "loop", "gather", "cluster", "engine", "driver"},
	"placement": {"record", "plan", "cluster", "engine"},
	"migrate":   {"record", "plan", "cluster"},
	"heartbeat": {"record", "cluster", "engine"},
}

func TestPartsImportOnlyWhatTheLayoutAllows(t *testing.T) {
	parts, err := os.ReadDir("internal")
	must(t, err)
	for _, part := range parts {
		pkg, err := build.ImportDir("internal/"+part.Name(), 0)
		must(t, err)
		for _, path := range pkg.Imports {
			if _, other, internal := strings.Cut(path, "/syncer/internal/"); internal && !slices.Contains(mayImport[part.Name()], other) {
				t.Errorf("%s imports %s", part.Name(), other)
			}
			impure := strings.HasPrefix(path, "k8s.io/client-go/") && path != "k8s.io/client-go/tools/cache" || path == "k8s.io/utils/clock" || path == "context"
			if slices.Contains([]string{"plan", "loop", "gather"}, part.Name()) && impure {
				t.Errorf("%s imports %s, and must stay pure", part.Name(), path)
			}
		}
	}
}
