// Package filecopy copies a directory tree between two places that can only run commands, and compares the two. Each
// place needs sh, and GNU's tar, coreutils and findutils. This process holds no more than a buffer of the data.
package filecopy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
)

// Tree is a directory, and the way to run commands beside it.
type Tree struct {
	// Name is what errors call it.
	Name string
	// Dir is its absolute path. Scratch is another directory, with room for a few lines for each file.
	Dir, Scratch string
	// Exec runs a command, and fails if that does. stdin may be nil.
	Exec func(ctx context.Context, command []string, stdin io.Reader, stdout, stderr io.Writer) error
}

// run runs a script in Dir. Any complaint ends it: tar only warns of an attribute that it drops, and on a full disk it
// would go on through the whole archive.
func (t Tree) run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stderr := &firstLine{complete: stop}
	const prelude = `export LC_ALL=C TMPDIR="$2"; cd "$1"; `
	err := t.Exec(ctx, []string{"sh", "-ec", prelude + script, "sh", t.Dir, t.Scratch}, stdin, stdout, stderr)
	if complaint := stderr.String(); complaint != "" {
		err = errors.New(complaint)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	return nil
}

// line runs a script, and returns the first line that it prints.
func (t Tree) line(ctx context.Context, script string) (string, error) {
	stdout := &firstLine{complete: func() {}}
	err := t.run(ctx, script, nil, stdout)
	if err == nil && stdout.String() == "" {
		err = fmt.Errorf("%s: a command's output was lost", t.Name)
	}
	return stdout.String(), err
}

// firstLine keeps the first line that is written to it. A stream may still write after its Exec has returned.
type firstLine struct {
	complete func()

	mu   sync.Mutex
	text []byte
	done bool
}

func (f *firstLine) Write(p []byte) (int, error) {
	const longest = 8 << 10
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.done {
		line, _, ended := bytes.Cut(p, []byte("\n"))
		f.text = append(f.text, line...)
		if f.done = ended || len(f.text) > longest; f.done {
			f.complete()
		}
	}
	return len(p), nil
}

func (f *firstLine) String() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.TrimSpace(string(f.text))
}
