package main

import (
	"context"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/move"
)

// test/move runs move and df on real nodes.

func TestMoveRefusesFlagsThatDoNotGoTogether(t *testing.T) {
	for args, want := range map[string]string{
		"move":                          "either the name of a claim",
		"move db --from a --all --to b": "either the name of a claim",
		"move db":                       "--to is required",
		"move --all --to b":             "go together",
		"move db --from a --to b":       "go together",
		"move --from a --all --to a":    "are the same",
		"move --from a --all --abort":   "takes one claim",
		"move db --abort --dry-run":     "takes one claim",
		"move db --to b --patience 0":   "must be positive",
		"df db -A":                      "all namespaces",
	} {
		var out strings.Builder
		if err := run(t.Context(), strings.Fields(args), &out, &out); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%s: got error %v and output %q, want %q", args, err, out.String(), want)
		}
	}
}

func TestProgressIsOneLineOnATerminalAndAFewPlainOnesElsewhere(t *testing.T) {
	for terminal, want := range map[bool]string{
		true: "\rshop/db: Copying 0 of 4.0Gi\x1b[K\rshop/db: Copying 1.0Gi of 4.0Gi, 128.0Mi/s, 24s left\x1b[K" +
			"\rshop/db: Copying 3.5Gi of 4.0Gi, 224.0Mi/s, 2s left\x1b[K\rshop/db: Copying 4.0Gi of 4.0Gi, 170.7Mi/s, 0s left\x1b[K\n" +
			"\rshop/db: Verifying\x1b[K\n",
		false: "shop/db: Copying 0 of 4.0Gi\nshop/db: Copying 3.5Gi of 4.0Gi, 224.0Mi/s, 2s left\n" +
			"shop/db: Copying 4.0Gi of 4.0Gi, 170.7Mi/s, 0s left\nshop/db: Verifying\n",
	} {
		var out strings.Builder
		now, claim := time.Now(), cache.NewObjectName("shop", "db")
		p := &progress{out: &out, terminal: terminal, now: func() time.Time { return now }}
		for _, sent := range []int64{0, 1 << 30, 7 << 29, 4 << 30} {
			p.show(move.Progress{Claim: claim, Stage: move.Copying, Sent: sent, Total: 4 << 30})
			now = now.Add(8 * time.Second)
		}
		p.show(move.Progress{Claim: claim, Stage: move.Verifying})
		if p.endLine(); out.String() != want {
			t.Errorf("terminal %v: got %q", terminal, out.String())
		}
	}
}

func TestOnlyTheOldDiskOfAFinishedMoveIsOfferedForDestruction(t *testing.T) {
	var out strings.Builder
	(&session{out: &out}).printKept([]outcome{
		{Name: "moved", Result: move.Result{Kept: "old", KeptFor: "uid"}}, {Name: "undone", Result: move.Result{Kept: "copy"}},
	})
	if got := out.String(); !strings.HasPrefix(got, "Volume copy keeps") || strings.Contains(got, "patch pv copy") ||
		!strings.Contains(got, "patch pv old") {
		t.Errorf("got %q", got)
	}
}

// refilling is a lower cluster that gets another claim and another volume while its one claim is moved.
type refilling struct {
	claimMover
	move.Contents
}

func (r *refilling) List(context.Context, string, string) (move.Contents, error) {
	return r.Contents, nil
}

func (r *refilling) Move(_ context.Context, _ cache.ObjectName, to string) (move.Result, error) {
	r.Contents = move.Contents{Claims: []cache.ObjectName{{Namespace: "shop", Name: "late"}}, Unclaimed: []string{"kept"}}
	return move.Result{Owner: to}, nil
}

func TestAllListsWhatHasArrivedMeanwhile(t *testing.T) {
	var out strings.Builder
	cluster := &refilling{Contents: move.Contents{Claims: []cache.ObjectName{{Namespace: "shop", Name: "db"}}}}
	err := (&session{out: &out}).moveAll(t.Context(), cluster, newProgress(io.Discard))
	if err == nil || !regexp.MustCompile(`WHY\npvc/shop/late +it is new.*\npv/kept `).MatchString(out.String()) {
		t.Errorf("got error %v and output %q", err, out.String())
	}
}
