package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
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
	if c.destroyDisks {
		return destroyDisks(ctx, out, s, c)
	}
	var options syncer.DropHolderOptions
	if !c.dryRun {
		options.UpperCluster = c.goneCluster
	}
	results, err := s.DropHolder(ctx, options)
	results = heldBy(c.goneCluster, results)
	printDropped(out, results, options.UpperCluster == "")
	switch {
	case err != nil:
	case len(results) == 0:
		fmt.Fprintln(out, "nothing to drop")
	case c.goneCluster == "":
		fmt.Fprintln(out, "nothing was changed: if one of these clusters is gone for good, repeat with --drop-holder=ID")
	case !c.dryRun:
		fmt.Fprintln(out, "every disk is kept: should that cluster come back, its syncer binds them again. "+
			"For any other, kubectl tandem orphans prints the commands that bring each disk back")
	}
	return err
}

// destroyDisks shows the list first, and destroys only if it is given that very list's code.
func destroyDisks(ctx context.Context, out io.Writer, s *syncer.Syncer, c config) error {
	results, err := s.DropHolder(ctx, syncer.DropHolderOptions{})
	if err != nil {
		return err
	}
	results = heldBy(c.goneCluster, results)
	var disks []string
	for i, r := range results {
		if r.Doubt != "" {
			return fmt.Errorf("nothing is destroyed: cluster %s may still be in use, since %s", r.UpperCluster, r.Doubt)
		} else if results[i].Destroys = r.Destroyable; r.Destroyable {
			disks = append(disks, r.LowerVolume)
		}
	}
	code := fmt.Sprintf("%.4x", sha256.Sum256([]byte(strings.Join(disks, " "))))
	if len(disks) == 0 {
		fmt.Fprintln(out, "no disk of that cluster can be destroyed")
		return nil
	} else if c.dryRun || c.destroyCode != code {
		printDropped(out, results, true)
		return fmt.Errorf("nothing was changed: to destroy these %d disks and their data, repeat with --destroy-disks=%s", len(disks), code)
	}
	results, err = s.DropHolder(ctx, syncer.DropHolderOptions{UpperCluster: c.goneCluster, Destroy: disks})
	printDropped(out, results, false)
	return err
}

// heldBy takes the empty ID for any cluster.
func heldBy(id types.UID, results []syncer.DropResult) []syncer.DropResult {
	return slices.DeleteFunc(results, func(r syncer.DropResult) bool { return id != "" && r.UpperCluster != id })
}

func printDropped(out io.Writer, results []syncer.DropResult, dryRun bool) {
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
