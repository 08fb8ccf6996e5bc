package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer"
)

// takeOver does what --adopt or --reinstate asks for before claims are served.
func takeOver(ctx context.Context, out io.Writer, s *syncer.Syncer, c config) error {
	switch {
	case c.adopt:
		results, err := s.Adopt(ctx, syncer.AdoptOptions{DryRun: c.dryRun})
		return report(out, "adopt", c.dryRun, results, err)
	case c.reinstate:
		results, err := s.Reinstate(ctx, syncer.ReinstateOptions{DryRun: c.dryRun})
		return report(out, "reinstate", c.dryRun, results, err)
	}
	return nil
}

// report prints a line for each pair, and returns err.
func report(out io.Writer, verb string, dryRun bool, results []syncer.PairResult, err error) error {
	for _, r := range results {
		fmt.Fprintf(out, "%s %s: %s\n", verb, pairName(r.UpperVolume, r.LowerClaim), outcome(dryRun, r.Skipped, r.Err))
	}
	if len(results) == 0 && err == nil {
		fmt.Fprintln(out, "nothing to", verb)
	}
	return err
}

// dropHolder prints a line for each thing that is held, with the fate of its disk.
func dropHolder(ctx context.Context, out io.Writer, s *syncer.Syncer, c config) error {
	var options syncer.DropHolderOptions
	if !c.dryRun {
		options.UpperCluster = c.goneCluster
	}
	dryRun := options.UpperCluster == ""
	results, err := s.DropHolder(ctx, options)
	results = slices.DeleteFunc(results, func(r syncer.DropResult) bool { return c.goneCluster != "" && r.UpperCluster != c.goneCluster })
	var doubts []string
	for _, r := range results {
		if doubt := fmt.Sprintf("cluster %s may still be in use, since %s", r.UpperCluster, r.Doubt); r.Doubt != "" && !slices.Contains(doubts, doubt) {
			doubts = append(doubts, doubt)
		}
		fate := "keeping disk " + r.LowerVolume
		if r.LowerVolume == "" {
			fate = "which has no disk"
		} else if r.Destroys {
			fate = "DESTROYING disk " + r.LowerVolume
		}
		fmt.Fprintf(out, "drop holder %s of %s, %s: %s\n", r.UpperCluster, pairName(r.UpperVolume, r.LowerClaim), fate, outcome(dryRun, r.Skipped, r.Err))
	}
	for _, doubt := range doubts {
		fmt.Fprintln(out, doubt+": see that no cluster in use has that ID as the UID of its namespace kube-system")
	}
	switch {
	case err != nil:
	case len(results) == 0:
		fmt.Fprintln(out, "nothing to drop")
	case c.goneCluster == "":
		fmt.Fprintln(out, "nothing was changed: if one of these clusters is gone for good, repeat with --drop-holder=ID")
	}
	return err
}

func pairName(upperVolume string, lowerClaim cache.ObjectName) string {
	var pair []string
	if upperVolume != "" {
		pair = append(pair, "volume "+upperVolume)
	}
	if lowerClaim.Name != "" {
		pair = append(pair, "lower claim "+lowerClaim.String())
	}
	return strings.Join(pair, " with ")
}

func outcome(dryRun bool, skipped string, err error) string {
	switch {
	case err != nil:
		return "failed: " + err.Error()
	case skipped != "":
		return "skipped: " + skipped
	case dryRun:
		return "would be done"
	}
	return "done"
}
