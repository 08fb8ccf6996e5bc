//go:build linux

package filecopy_test

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tandem/tandem/internal/filecopy"
)

// test/move copies between real pods, and checks the result without this package.

// local does not wait for the end of a command's input, and nor does a container runtime.
func local(ctx context.Context, command []string, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if stdin != nil {
		in, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(in, stdin)
			_ = in.Close()
		}()
	}
	return cmd.Run()
}

func newTree(t *testing.T, name, script string) filecopy.Tree {
	tree := filecopy.Tree{Name: name, Dir: t.TempDir(), Scratch: t.TempDir(), Exec: local}
	shell(t, tree, script)
	return tree
}

func shell(t *testing.T, in filecopy.Tree, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = in.Dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

func checksum(t *testing.T, tree filecopy.Tree) string {
	t.Helper()
	sum, err := tree.Checksum(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

const files = `mkdir dir; echo one >dir/file; echo two >'odd
name'; echo three >linked; ln linked twin; ln -s dir/file link; truncate -s 8M sparse; echo end >>sparse; seq 100000 >big
	find . -exec touch -h -d @1000 {} +`

func TestCopyReplacesTheTargetAndSendsWhatSizeSaid(t *testing.T) {
	from, to := newTree(t, "old", files), newTree(t, "new", "mkdir -p half/done; echo x >big")
	size, err := from.Size(t.Context())
	var sent atomic.Int64
	if err := errors.Join(err, filecopy.Copy(t.Context(), from, to, &sent)); err != nil {
		t.Fatal(err)
	}
	if sent.Load() != size || size > 1<<20 {
		t.Errorf("sent %d bytes of %d, and want the same, without the hole", sent.Load(), size)
	}
	shell(t, to, "diff -r --no-dereference . "+from.Dir)
	if checksum(t, from) != checksum(t, to) {
		t.Error("the checksums differ")
	}
}

func TestEachKindOfDifferenceIsFoundAndNamed(t *testing.T) {
	from := newTree(t, "old", files)
	want := checksum(t, from)
	for change, path := range map[string]string{
		"echo One >dir/file; touch -d @1000 dir/file": "/dir/file",
		"chmod u+s big":      "/big",
		"touch -d @1001 dir": "/dir",
		"rm odd*":            "/odd\nname",
		"mkdir extra":        "/extra",
		"ln -sfn dir/elif link; touch -hd @1000 link":  "/link -> dir/elif",
		"rm twin; cp -p linked twin":                   "/linked",
		"rm sparse; mkfifo sparse; touch -d @1000 sp*": "/sparse",
	} {
		to := newTree(t, "new", files+"\n"+change+"\ntouch -d @1000 .")
		if checksum(t, to) == want {
			t.Errorf("%s: the checksums are equal", change)
		} else if got, err := filecopy.Difference(t.Context(), from, to); got != path || err != nil {
			t.Errorf("%s: got %q and error %v, want %q", change, got, err, path)
		}
	}
}

func TestOnlyANewFileSystemIsEmpty(t *testing.T) {
	for script, want := range map[string]bool{
		"": true, "mkdir lost+found": true, "touch .hidden": false, "touch lost+found": false, "mkdir -p lost+found/saved": false,
	} {
		if got, err := newTree(t, "new", script).Empty(t.Context()); got != want || err != nil {
			t.Errorf("%q: got %v and error %v", script, got, err)
		}
	}
}

func TestFailureOnEitherSideEndsBothAndIsNamed(t *testing.T) {
	for _, side := range []string{"old", "new"} {
		trees := map[string]filecopy.Tree{"old": newTree(t, "old", files), "new": newTree(t, "new", "")}
		broken := trees[side]
		broken.Dir += "/absent"
		trees[side] = broken
		err := filecopy.Copy(t.Context(), trees["old"], trees["new"], new(atomic.Int64))
		if err == nil || !strings.HasPrefix(err.Error(), side+": ") || !strings.Contains(err.Error(), "absent") {
			t.Errorf("%s: got %v", side, err)
		}
	}
}

func TestBrokenConnectionThatLooksLikeSuccessIsAnError(t *testing.T) {
	to := newTree(t, "new", "")
	to.Exec = func(ctx context.Context, command []string, stdin io.Reader, stdout, stderr io.Writer) error {
		if stdin != nil {
			return nil
		}
		return local(ctx, command, stdin, stdout, stderr)
	}
	err := filecopy.Copy(t.Context(), newTree(t, "old", files), to, new(atomic.Int64))
	if err == nil || !strings.HasPrefix(err.Error(), "new: the stream") {
		t.Errorf("got %v", err)
	}
}
