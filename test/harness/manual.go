package harness

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// repository is the root of the checkout, as seen from a package in test/ or examples/.
const repository = "../.."

var (
	nextHeading = regexp.MustCompile(`(?m)^##+ `)
	codeBlock   = regexp.MustCompile("(?ms)^( *)```(?:sh|yaml)(\n.*?)^ *```")
)

// Blocks returns the blocks of sh and yaml under a heading of a page in docs/, without their indentation.
func Blocks(t testing.TB, page, heading string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), "# "+heading+"\n")
	for _, match := range codeBlock.FindAllStringSubmatch(nextHeading.Split(rest, 2)[0], -1) {
		indent, code := match[1], match[2]
		blocks = append(blocks, strings.ReplaceAll(code, "\n"+indent, "\n")[1:])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no code under %q", page, heading)
	}
	return blocks
}

// Runbook returns one block of docs/runbooks.md, after the functions that the page defines for all of them.
func Runbook(t testing.TB, heading string, block int) string {
	t.Helper()
	return Blocks(t, "runbooks.md", "Runbooks")[0] + Blocks(t, "runbooks.md", heading)[block]
}

// Shell runs a script under sh -e, and returns its standard output. The script finds the real kubectl, and has no
// variables but the given ones, which are NAME=value. Of two with one name, the later counts.
func Shell(t testing.TB, script string, variables ...string) string {
	t.Helper()
	assets, err := filepath.Abs(Assets())
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-ec", script)
	cmd.Env = append([]string{"PATH=" + assets, "HOME=" + t.TempDir()}, variables...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &stderr)
	}
	return string(output)
}
