package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer/inspect"
	"github.com/tandem/tandem/syncer/move"
)

// moving are the flags of move.
type moving struct {
	from, to           destination
	image              string
	patience           time.Duration
	all, abort, dryRun bool
}

// destination is one of the two lower clusters.
type destination struct {
	address
	owner, podPatch string
}

func moveFlags(flags *flag.FlagSet, s *session) {
	m := &s.move
	namespaceFlags(flags, s, "`namespace` of the claim (default: the context's, or with --all, every one)")
	flags.StringVar(&m.to.owner, "to", "", "`owner` of the syncer whose lower cluster gets the data")
	flags.StringVar(&m.from.owner, "from", "", "`owner` of the syncer whose lower cluster --all empties")
	for name, d := range map[string]*destination{"from": &m.from, "to": &m.to} {
		flags.StringVar(&d.kubeconfig, name+"-kubeconfig", "", "kubeconfig `file` of the lower cluster to move "+name)
		flags.StringVar(&d.context, name+"-context", "", "`context` of the lower cluster to move "+name+" (default: its owner's name)")
		flags.StringVar(&d.podPatch, name+"-overrides", "", "strategic merge `patch`, in JSON, for the pods in the cluster to move "+name)
	}
	flags.StringVar(&m.image, "image", move.DefaultImage, "`image` of the pods that copy, with sh and GNU's tar, coreutils and findutils")
	flags.DurationVar(&m.patience, "patience", 5*time.Minute, "how long to wait for a pod, a disk or a controller")
	flags.BoolVar(&m.all, "all", false, "move every claim of --from, one after another")
	flags.BoolVar(&m.abort, "abort", false, "undo the claim's unfinished move")
	flags.BoolVar(&m.dryRun, "dry-run", false, "make the checks, and change nothing")
}

func (m *moving) validate(claim string) error {
	switch {
	case m.all == (claim != ""):
		return errors.New("move needs either the name of a claim, or --from and --all")
	case m.all != (m.from.owner != ""):
		return errors.New("--from and --all go together")
	case m.abort && (m.all || m.dryRun):
		return errors.New("--abort takes one claim, and no --dry-run")
	case m.to.owner == "" && !m.abort:
		return errors.New("--to is required")
	case m.all && m.to.owner == m.from.owner:
		return errors.New("--from and --to are the same")
	case m.patience <= 0:
		return errors.New("--patience must be positive")
	}
	return nil
}

// claimMover is a move.Mover.
type claimMover interface {
	List(ctx context.Context, owner, namespace string) (move.Contents, error)
	Check(ctx context.Context, claim cache.ObjectName, to string) (move.Result, error)
	Move(ctx context.Context, claim cache.ObjectName, to string) (move.Result, error)
	Abort(ctx context.Context, claim cache.ObjectName) (move.Result, error)
}

// outcome is what became of one claim.
type outcome struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	move.Result
	Error string `json:"error,omitempty"`
}

func moveClaims(ctx context.Context, s *session) error {
	m := &s.move
	if err := m.validate(s.claim); err != nil {
		return err
	}
	upper, err := s.connect(inspect.Upper)
	if err != nil {
		return err
	}
	klog.SetLogger(klog.Logger{}) // client-go logs each stream that ends early, beside returning the error.
	progress := newProgress(s.notes)
	lower := func(d destination, flagPrefix string) move.Lower {
		config := func(owner string) (*rest.Config, error) { return s.configOf(owner, d.address, flagPrefix) }
		return move.Lower{Config: config, PodPatch: []byte(d.podPatch)}
	}
	mover, err := move.New(upper.Client, move.Options{
		Source: lower(m.from, "--from"), Target: lower(m.to, "--to"), Image: m.image, Patience: m.patience, Progress: progress.show,
	})
	if err != nil {
		return err
	}
	if !m.abort {
		fmt.Fprintln(s.notes, "A claim's snapshots are not moved. They stay in the old lower cluster, and can be restored only there.")
	}
	if m.all {
		return s.moveAll(ctx, mover, progress)
	}
	namespace, err := s.scope()
	if err != nil {
		return err
	}
	o, err := s.moveOne(ctx, mover, progress, cache.NewObjectName(namespace, s.claim))
	if s.json {
		return errors.Join(err, encoder(s.out).Encode(o))
	}
	s.printKept([]outcome{o})
	return err
}

func (s *session) moveOne(ctx context.Context, mover claimMover, progress *progress, claim cache.ObjectName) (o outcome, err error) {
	o.Namespace, o.Name = claim.Namespace, claim.Name
	switch m := &s.move; {
	case m.abort:
		o.Result, err = mover.Abort(ctx, claim)
	case m.dryRun:
		o.Result, err = mover.Check(ctx, claim, m.to.owner)
	default:
		o.Result, err = mover.Move(ctx, claim, m.to.owner)
	}
	progress.endLine()
	if errors.Is(err, move.ErrUnfinished) {
		err = fmt.Errorf("%w. To finish it, run its command again. To undo it, add --abort", err)
	}
	switch {
	case err != nil:
		o.Error = err.Error()
	case s.json:
	case s.move.dryRun && o.Owner != s.move.to.owner:
		fmt.Fprintf(s.out, "Claim %s can be moved from %q to %q. Nothing was changed.\n", claim, o.Owner, s.move.to.owner)
	case o.Owner == "":
		fmt.Fprintf(s.out, "Claim %s is not being moved.\n", claim)
	default:
		fmt.Fprintf(s.out, "Claim %s has its disk in %q.\n", claim, o.Owner)
	}
	return o, err
}

// moveAll goes on after a claim that cannot be moved, and fails in the end if anything is left.
func (s *session) moveAll(ctx context.Context, mover claimMover, progress *progress) error {
	contents, err := mover.List(ctx, s.move.from.owner, s.namespace)
	if err != nil {
		return err
	}
	all := []outcome{}
	for _, claim := range contents.Claims {
		o := outcome{Namespace: claim.Namespace, Name: claim.Name, Error: "the command was interrupted"}
		if ctx.Err() == nil {
			o, _ = s.moveOne(ctx, mover, progress, claim)
		}
		all = append(all, o)
	}
	// That may have taken hours, and success tells an administrator that the cluster can be retired.
	now, listErr := mover.List(ctx, s.move.from.owner, s.namespace)
	if listErr == nil {
		for _, claim := range now.Claims {
			if !slices.Contains(contents.Claims, claim) {
				all = append(all, outcome{Namespace: claim.Namespace, Name: claim.Name, Error: "it is new: run the command again"})
			}
		}
		contents = now
	}
	left := [][]string{{"NOT MOVED", "WHY"}}
	for _, o := range all {
		if o.Error != "" {
			left = append(left, []string{"pvc/" + o.Namespace + "/" + o.Name, o.Error})
		}
	}
	for _, volume := range contents.Unclaimed {
		left = append(left, []string{"pv/" + volume, "it keeps a disk for no claim: bind a claim to it and move that, or give it up"})
	}
	switch {
	case s.json:
		err = encoder(s.out).Encode(struct {
			Items     []outcome `json:"items"`
			Unclaimed []string  `json:"unclaimedVolumes,omitempty"`
		}{all, contents.Unclaimed})
	case len(left) > 1:
		err = printTable(s.out, left)
	case len(all) == 0:
		fmt.Fprintf(s.out, "No claim has its disk in %q.\n", s.move.from.owner)
	}
	if !s.json {
		s.printKept(all)
	}
	if err == nil && len(left) > 1 {
		err = fmt.Errorf("claims and volumes that stay in %q: %d", s.move.from.owner, len(left)-1)
	}
	return cmp.Or(err, listErr)
}

// printKept prints the commands that give up the old disks. Each fails if its volume has been put to use again.
func (s *session) printKept(all []outcome) {
	advice := inspect.Advice{
		Text: "The old disk is kept. Once you have checked the data, this destroys it, unless its lower cluster says Retain:",
	}
	for _, o := range all {
		if o.Kept != "" && o.KeptFor == "" {
			fmt.Fprintf(s.out, "Volume %s keeps the disk that was made for %s/%s. It may have data that exists nowhere else.\n",
				o.Kept, o.Namespace, o.Name)
		}
		if o.KeptFor == "" {
			continue
		}
		patch := fmt.Sprintf(`[{"op":"test","path":"/status/phase","value":"Released"},`+
			`{"op":"test","path":"/spec/claimRef/uid","value":%q},`+
			`{"op":"replace","path":"/spec/persistentVolumeReclaimPolicy","value":"Delete"}]`, o.KeptFor)
		command := inspect.Command{Cluster: inspect.Upper, Args: []string{"patch", "pv", o.Kept, "--type=json", "--patch", patch}}
		advice.Commands = append(advice.Commands, command)
	}
	if len(advice.Commands) > 1 {
		advice.Text = "The old disks are kept. Once you have checked the data, this destroys them, unless their cluster says Retain:"
	}
	if len(advice.Commands) > 0 {
		s.printAdvice("", advice)
	}
}
