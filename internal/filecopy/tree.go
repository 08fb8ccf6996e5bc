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
	// Name is what errors call it, and Host what they call the place where its commands run.
	Name, Host string
	// Dir is its absolute path. Scratch is another directory, with room for a few lines for each file.
	Dir, Scratch string
	// Exec runs a command, and fails if that does. It need not notice a broken connection. stdin may be nil.
	Exec func(ctx context.Context, command []string, stdin io.Reader, stdout, stderr io.Writer) error
}

// ended is the last thing that a script writes to its standard error. To SPDY, a connection that breaks looks like success.
const ended = "the script has ended"

// run runs a script in Dir. Any complaint ends it: tar only warns of an attribute that it drops, and on a full disk it
// would go on through the whole archive.
func (t Tree) run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stderr := &firstLine{complete: func(line []byte) {
		if string(line) != ended {
			stop()
		}
	}}
	const prelude = `export LC_ALL=C TMPDIR="$2"; cd "$1"; `
	err := t.Exec(ctx, []string{"sh", "-ec", prelude + script + "\necho " + ended + " >&2", "sh", t.Dir, t.Scratch}, stdin, stdout, stderr)
	switch said := stderr.String(); {
	case said == ended:
	case said != "":
		err = errors.New(said)
	case err == nil:
		err = fmt.Errorf("the stream of %s broke before its command had ended", t.Host)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	return nil
}

// line runs a script, and returns the first line that it prints.
func (t Tree) line(ctx context.Context, script string) (string, error) {
	stdout := &firstLine{complete: func([]byte) {}}
	err := t.run(ctx, script, nil, stdout)
	if err == nil && stdout.String() == "" {
		err = fmt.Errorf("%s: a command's output was lost", t.Name)
	}
	return stdout.String(), err
}

// firstLine keeps the first line that is written to it. A stream may still write after its Exec has returned.
type firstLine struct {
	complete func(line []byte)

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
			f.complete(f.text)
		}
	}
	return len(p), nil
}

func (f *firstLine) String() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.TrimSpace(string(f.text))
}
