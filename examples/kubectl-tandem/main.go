// Command kubectl-tandem is a kubectl plugin that shows what syncers serve, and tries a pair of clusters before the
// first run. Only move changes anything. See kubectl tandem --help, and package syncer/inspect for the same in Go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
)

// A command is one of the plugin's subcommands.
type command struct {
	name, argument, purpose string
	// addFlags adds those that not every command has.
	addFlags func(*flag.FlagSet, *session)
	run      func(context.Context, *session) error
}

func commands() []command {
	return []command{
		{"install", "PART", "Print the manifests for the syncer's flags, for kubectl apply or for Git.", installFlags, install},
		{"get", "[CLAIM]", "List the served claims, and where their disks are. It needs only the upper cluster.", getFlags, get},
		{"describe", "CLAIM", "Show a claim's four objects, what it waits for, and the next safe command.", describeFlags, describe},
		{"orphans", "", "List what is left in the lower cluster, and the way back.", orphansFlags, orphans},
		{"check", "", "Try a pair of clusters with the syncer's flags, and give a fix for each finding.", checkFlags, check},
		{"df", "[CLAIM]", "Show how full the claims' disks are.", dfFlags, df},
		{"move", "[CLAIM]", "Move a claim's data to another lower cluster.", moveFlags, moveClaims},
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", message(err))
		os.Exit(1)
	}
}

func message(err error) string {
	return printable(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "inspect: "), "syncer: "))
}

func run(ctx context.Context, args []string, out, notes io.Writer) error {
	s := &session{out: out, notes: notes}
	c, err := parse(args, s)
	if errors.Is(err, flag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	return c.run(ctx, s)
}
