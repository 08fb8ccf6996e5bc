package filecopy

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
)

const (
	// recordSize is tar's blocking factor in bytes. An archive is a whole number of records.
	recordSize = 128 * 512
	// SELinux labels are left out, since each cluster gives its own.
	tar = `tar --blocking-factor=128 --numeric-owner --xattrs --xattrs-include='user.*' ` +
		`--xattrs-include='system.posix_acl_*' --xattrs-include=security.capability `
	// The POSIX format has room for nanoseconds and attributes. Sockets cannot be archived, and hold no data.
	pack   = tar + `--create --format=posix --pax-option=delete=atime,delete=ctime --sparse --warning=no-file-ignored `
	unpack = tar + `--extract --read-full-records --same-owner --same-permissions --warning=no-timestamp `
)

// Size returns how many bytes Copy will send. tar reads no contents for an archive that goes to /dev/null.
func (t Tree) Size(ctx context.Context) (int64, error) {
	total, err := t.line(ctx, `
		case $(tar --version 2>&1) in *GNU*) ;; *) echo 'the image has no GNU tar' >&2; exit 1;; esac
		`+pack+`--totals --file=/dev/null . 2>"$TMPDIR/totals" || { cat "$TMPDIR/totals" >&2; exit 1; }
		tail -n 1 "$TMPDIR/totals" | cut -d ' ' -f 4`)
	if err != nil {
		return 0, err
	}
	size, err := strconv.ParseInt(total, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: tar gave no size: %w", t.Name, err)
	}
	return size, nil
}

// Empty reports whether the tree has no more than a new file system does.
func (t Tree) Empty(ctx context.Context) (bool, error) {
	found, err := t.line(ctx, `find . -mindepth 1 ! \( -path ./lost+found -type d \) -printf used -quit; echo .`)
	return found == ".", err
}

// Copy replaces all that is in one tree with what is in another, and flushes it to the disk. It adds the bytes that it
// sends to sent. Only equal checksums show that the copy is whole.
func Copy(ctx context.Context, from, to Tree, sent *atomic.Int64) error {
	// This can take minutes, which a stream with data waiting in it would not outlast.
	if err := to.run(ctx, `find . -mindepth 1 -delete`, nil, io.Discard); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	archive, archiveWriter := io.Pipe()
	defer context.AfterFunc(ctx, func() { _ = archive.Close() })()
	// The sender waits for the end of its input. If it left while its last bytes were still on their way to a slow
	// receiver, the servers in between could drop them with the connection.
	untilReceived, received := io.Pipe()

	var sending sync.WaitGroup
	sending.Go(func() {
		out := &records{to: archiveWriter, sent: sent}
		if err := from.run(ctx, pack+`--file=- .; cat >/dev/null`, untilReceived, out); err != nil {
			fail(err)
		}
		_ = archiveWriter.Close()
	})
	if err := to.run(ctx, unpack+`--file=-; sync -f .`, archive, io.Discard); err != nil {
		fail(err)
	}
	_ = received.Close()
	_, _ = io.Copy(io.Discard, archive) // What follows the archive's end mark is padding.
	sending.Wait()
	return context.Cause(ctx)
}

// records passes an archive on in whole records. A container runtime hands output over in small pieces, and each would
// otherwise be a message of its own for every server on the way to the receiver.
type records struct {
	to     io.Writer
	sent   *atomic.Int64
	record [recordSize]byte
	filled int
}

func (r *records) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		copied := copy(r.record[r.filled:], p[n:])
		n += copied
		if r.filled = (r.filled + copied) % recordSize; r.filled == 0 {
			_, err = r.to.Write(r.record[:])
			r.sent.Add(recordSize)
		}
	}
	return n, err
}
