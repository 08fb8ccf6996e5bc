package filecopy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
)

// list leaves a sorted list in Scratch. Each entry is some facts, a space, a path that starts with "./", and a zero byte.
// Times are compared in whole seconds, since not every file system has finer ones. A link's target is an entry of its own.
const list = `
	find . ! -type s -fprintf "$TMPDIR/facts" '%y %m %U %G %Ts %p\0' \
		! -type d -fprintf "$TMPDIR/links" '%n %s %p\0' \
		\( -type l -fprintf "$TMPDIR/targets" '%p -> %l\0' -o -type f -exec b2sum --length=128 --zero {} + \) >"$TMPDIR/sums"
	cd "$TMPDIR"
	sort --zero-terminated --buffer-size=32M --output=list facts links targets sums
`

// Checksum reads the whole tree. It covers each name, type, mode, owner, time, link and content.
func (t Tree) Checksum(ctx context.Context) (string, error) {
	return t.line(ctx, list+`b2sum list`)
}

// Difference returns a path at which two trees differ. Checksum must have been called on both.
func Difference(ctx context.Context, a, b Tree) (string, error) {
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	open := func(t Tree) *bufio.Reader {
		r, w := io.Pipe()
		context.AfterFunc(ctx, func() { _ = r.Close() })
		reading.Go(func() { _ = w.CloseWithError(t.run(ctx, `cat "$TMPDIR/list"`, nil, w)) })
		return bufio.NewReader(r)
	}
	for listA, listB := open(a), open(b); ; {
		entryA, errA := listA.ReadString(0)
		entryB, errB := listB.ReadString(0)
		switch {
		case errA != nil && !errors.Is(errA, io.EOF):
			return "", errA
		case errB != nil && !errors.Is(errB, io.EOF):
			return "", errB
		case entryA == "" && entryB == "":
			return "", errors.New("the lists of files are equal")
		case entryA == "" || entryB == "":
			return pathOf(entryA + entryB), nil
		case entryA != entryB:
			return pathOf(min(entryA, entryB)), nil // The other list has gone past it.
		}
	}
}

func pathOf(entry string) string {
	_, path, _ := strings.Cut(strings.TrimSuffix(entry, "\x00"), "./")
	return "/" + path
}
