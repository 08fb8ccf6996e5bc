package snapshot

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// runbook runs one block of commands under a heading of docs/runbooks.md, with the real kubectl.
func (f *fixture) runbook(heading string, block int, variables ...string) string {
	f.Helper()
	page, err := os.ReadFile("../../docs/runbooks.md")
	must(f, err)
	commands := func(heading string, block int) string {
		_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n#")
		blocks := shellBlock.FindAllStringSubmatch(section, -1)
		if block >= len(blocks) {
			f.Fatalf("the runbook %q has no block %d", heading, block)
		}
		return blocks[block][1]
	}
	assets, err := filepath.Abs(harness.Assets())
	must(f, err)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(f.Context(), "/bin/sh", "-ec", commands("Runbooks", 0)+commands(heading, block))
	cmd.Env = append([]string{
		"PATH=" + assets, "HOME=" + f.TempDir(), "UPPER=" + upper.Kubeconfig, "LOWER=" + lower.Kubeconfig,
		"NS=" + f.id, "CLAIM=db", "SNAPSHOT=monday", "SNAPSHOT_CLASS=" + f.id,
	}, variables...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		f.Fatalf("%s: %v\n%s", heading, err, &stderr)
	}
	return string(output)
}

func TestRunbooksTakeRestoreKeepAndBringBack(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	f.up.addClaim("db")
	f.up.awaitBound("db")
	f.down.write("db", "before")
	f.runbook("Take and restore a snapshot", 0)
	f.down.write("db", "after")
	f.runbook("Take and restore a snapshot", 1, "CLAIM=copy", "CLASS="+f.id)
	f.down.assertHolds("copy", "before")
	f.up.awaitBound("copy")

	lines := strings.Fields(f.runbook("Bring a snapshot back", 0))
	handle := lines[len(lines)-1]
	r.awaitStats(syncer.SnapshotStats{Retained: 1})
	f.runbook("Bring a snapshot back", 1, "HANDLE="+handle)
	f.up.assertRestores("monday", "second-copy", f.down)
}
