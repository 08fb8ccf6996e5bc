package volume

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// carryOut makes a step's requests, as its rule says.
func (p *pass) carryOut(ctx context.Context, w *plan.World, d plan.Decision) error {
	if d.Step == plan.ReadLive {
		return p.readLive(ctx, w, d.Read)
	}
	if missing := d.Step.MissingReads(w); missing != 0 {
		return fmt.Errorf("the plan has not read objects %04b live, so the step is not taken", missing)
	}
	p.forgetAnswers()
	if err := p.mayTake(ctx, w, d); err != nil {
		return err
	}
	if err := p.callHooks(ctx, w, d); err != nil {
		return err
	}
	switch rule := d.Step.Rule(); rule.Object {
	case plan.TheUpperClaim:
		if d.Step == plan.HandBack {
			return p.Placer.HandBack(ctx, w.Standing(), d)
		}
		return p.claimView.Write(ctx, rule.Verb, d.Claim, d.Patch)
	case plan.TheUpperVolume:
		if rule.Verb == plan.Patch && w.Lower != nil && w.Record != nil && w.Record.LowerClaim != w.Lower.ID() {
			rule.Verb = plan.PatchAndWake // A clone may be waiting for the record to name this lower claim.
		}
		return p.volumeView.Write(ctx, rule.Verb, d.Volume, d.Patch)
	case plan.TheLowerClaim:
		return p.lowerClaimView.Write(ctx, rule.Verb, d.Claim, d.Patch)
	case plan.TheLowerVolume:
		return p.diskView.Write(ctx, rule.Verb, d.Volume, d.Patch)
	}
	return p.lower.EnsureNamespace(ctx, d.Claim.Namespace, p.Owner)
}

func (p *pass) readLive(ctx context.Context, w *plan.World, read plan.Objects) error {
	if read&plan.TheLowerClaim != 0 {
		p.diskView.ForgetAbsences() // The claim may have got its disk since we looked for that.
	}
	for _, v := range p.views() {
		if read&v.object == 0 {
			continue
		}
		if v.object == plan.TheLowerVolume && p.sought != nil {
			if err := p.searchForDisk(ctx); err != nil {
				return err
			}
		}
		if err := v.ReadLive(ctx); err != nil {
			return err
		}
	}
	if now := p.volumeView.Get(cluster.Named(p.name)); now != nil && (w.Volume == nil || now.ResourceVersion != w.Volume.ResourceVersion) {
		p.claimView.Forget() // The volume has changed, perhaps for a claim that was made after we looked.
	}
	return nil
}

// searchForDisk lists the lower volumes, because a lower claim has gone before its disk was recorded. That is rare.
func (p *pass) searchForDisk(ctx context.Context) error {
	disks, err := p.lower.ListVolumes(ctx)
	if err != nil {
		return fmt.Errorf("list the lower volumes: %w", err)
	}
	for name, disk := range disks {
		if p.sought.Is(disk.Spec.ClaimRef) {
			p.diskView.Remember(name, disk)
		}
	}
	p.searched = true
	return nil
}

// callHooks has the host fill in what the plan cannot know of a new object.
func (p *pass) callHooks(ctx context.Context, w *plan.World, d plan.Decision) error {
	if d.Step == plan.CreateProjection {
		return p.Projector.MapSecrets(ctx, w.Volume, d.Volume)
	}
	if !d.Step.Creates(plan.TheLowerClaim) || w.Source.Snapshot {
		return nil
	}
	source := plan.DataSourceOf(&d.Claim.Spec)
	if source == nil || plan.CloneSourceOf(w.Claim) != "" {
		return nil
	}
	if p.Snapshots != nil {
		if err := p.Snapshots.ConfirmForeign(ctx, w.Claim); err != nil {
			return fmt.Errorf("confirm the data source: %w", err)
		}
	}
	mapped, err := engine.CallHook(ctx, "Options.MapDataSource", func(ctx context.Context) (corev1.TypedObjectReference, error) {
		mapped, err := p.MapDataSource(ctx, w.Claim, *source)
		if err == nil && (mapped.Kind == "" || mapped.Name == "") {
			err = errors.New("the host's Options.MapDataSource returned no kind or no name")
		}
		return mapped, err
	})
	if err != nil {
		return fmt.Errorf("data source %s %s: %w", source.Kind, source.Name, err)
	}
	plan.SetDataSource(&d.Claim.Spec, mapped)
	return nil
}
