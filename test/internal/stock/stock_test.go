package stock

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// versionsIn returns the version of each module that a go.mod requires, or of its replacement.
func versionsIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, pattern := range []string{`(?m)^\t(\S+) (v\S+)`, `(?m)^\t(\S+) => \S+ (v\S+)`} {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			versions[match[1]] = match[2]
		}
	}
	if versions["k8s.io/client-go"] == "" {
		t.Fatalf("found no client-go in %s/go.mod", dir)
	}
	return versions
}

func TestProgramsShareTheProvidersDependencies(t *testing.T) {
	provider := versionsIn(t, "../../../examples/provider")
	for module, version := range versionsIn(t, moduleDir()) {
		if want, shared := provider[module]; shared && version != want {
			t.Errorf("%s would be compiled twice: in test/csiprograms, run go mod edit -replace %[1]s=%[1]s@%s && go mod tidy", module, want)
		}
	}
}

func TestUnknownProgramIsRefusedByName(t *testing.T) {
	if _, err := Program(t.Context(), "csi-attacher"); err == nil || !strings.Contains(err.Error(), `"csi-attacher" is no tool`) {
		t.Errorf("got %v", err)
	}
}
