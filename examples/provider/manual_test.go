package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The page's main.go, and the test that it links to, are laid over a folder of this module, which has their dependencies.
func TestCodeOfTheManualsPagePassesItsTest(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/provider.md")
	if err != nil {
		t.Fatal(err)
	}
	var code strings.Builder
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(page, -1) {
		code.Write(block[1])
	}
	test, err := os.ReadFile("testdata/main_test.go")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		"manual/main.go":      write("main.go", code.String()),
		"manual/main_test.go": write("main_test.go", string(test)),
	}})
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(dir, "manual.test")
	build := []string{"go", "test", "-c", "-race", "-vet=off", "-ldflags=-w", "-overlay", write("overlay.json", string(overlay))}
	var output []byte
	for _, command := range [][]string{append(build, "-o", binary, "./manual"), {binary, "-test.v"}} {
		if output, err = exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command[0], err, output)
		}
	}
	if t.Logf("%s", output); !strings.Contains(string(output), "--- PASS: TestPodRunsWithADisk") {
		t.Error("the page's test did not run")
	}
}
