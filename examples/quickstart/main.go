// Command quickstart runs the real syncer between two in-memory clusters, and tells what it sees happen to a claim.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/syncertest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	options := syncer.Options{
		Owner:   "edge-1",
		Nodes:   []string{"virtual-edge-1"},
		Classes: map[string]string{"edge": "ssd"},
	}
	pair, err := syncertest.Start(ctx, options, syncertest.Options{})
	if err != nil {
		return err
	}

	// This much is what a host does with real clusters too.
	s, err := syncer.New(pair.Upper, pair.Lower, options)
	if err != nil {
		return err
	}
	pair.Upper.Informers.Start(ctx.Done())
	pair.Lower.Informers.Start(ctx.Done())
	stopped := make(chan error, 1)
	go func() { stopped <- s.Run(ctx) }()

	err = (&story{out: out, pair: pair, syncer: s}).tell(ctx)
	cancel()
	if runErr := <-stopped; err == nil {
		err = runErr
	}
	return err
}
