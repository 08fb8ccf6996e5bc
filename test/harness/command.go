package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var (
	builds  sync.Map // From a command's folder to a func() (string, error) that builds it once.
	exports sync.Map // From a commit to a func() (string, error) that writes its files out once.

	errNoCommit = errors.New("this checkout lacks the commit: clone the repository with its history")
)

// Build compiles the Go command in a folder, which may be in any module, and returns the binary's path. It compiles
// once for all of a package's tests, with the race detector if they have it. Main removes the binary.
func Build(t testing.TB, dir string) string {
	t.Helper()
	dir, err := filepath.Abs(dir)
	if err != nil {
		t.Fatal(err)
	}
	once, _ := builds.LoadOrStore(dir, sync.OnceValues(func() (string, error) { return build(dir) }))
	binary, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// BuildAt is Build for a command as it was at a commit of this repository. dir starts at the repository's root. In a
// checkout that lacks the commit the test is skipped, unless CI=true.
func BuildAt(t testing.TB, commit, dir string) string {
	t.Helper()
	once, _ := exports.LoadOrStore(commit, sync.OnceValues(func() (string, error) { return export(commit) }))
	root, err := once.(func() (string, error))()
	switch {
	case errors.Is(err, errNoCommit) && !inCI():
		t.Skip(err)
	case err != nil:
		t.Fatal(err)
	}
	return Build(t, filepath.Join(root, dir))
}

// export writes a commit's files to a new folder.
func export(commit string) (string, error) {
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err != nil || exec.Command("git", "cat-file", "-e", commit+"^{commit}").Run() != nil {
		return "", fmt.Errorf("%s: %w", commit, errNoCommit)
	}
	dir, err := scratchDir()
	if err != nil {
		return "", err
	}
	if dir, err = os.MkdirTemp(dir, "commit-"); err != nil {
		return "", err
	}
	archive := dir + ".tar"
	for _, cmd := range []*exec.Cmd{
		exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "--output", archive, commit),
		exec.Command("tar", "-xf", archive, "-C", dir),
	} {
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
		}
	}
	return dir, nil
}

func build(dir string) (string, error) {
	out, err := scratchDir()
	if err != nil {
		return "", err
	}
	if out, err = os.MkdirTemp(out, "build-"); err != nil {
		return "", err
	}
	binary := filepath.Join(out, filepath.Base(dir))
	cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", raceEnabled), "-buildvcs=false", "-ldflags=-w", "-o", binary, ".")
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build in %s: %w\n%s", dir, err, output)
	}
	return binary, nil
}

// Run starts binary, and kills it when the test ends. A data race that the process reports fails the test. A failed
// test shows the process's output.
func Run(t testing.TB, binary string, args ...string) *Process {
	t.Helper()
	process, err := StartProcess(binary, args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		process.Kill()
		if strings.Contains(process.Output(), "WARNING: DATA RACE") {
			t.Errorf("%s has a data race", filepath.Base(binary))
		}
		if t.Failed() {
			t.Logf("output of %s (pid %d):\n%s", filepath.Base(binary), process.Pid(), process.Output())
		}
	})
	return process
}
