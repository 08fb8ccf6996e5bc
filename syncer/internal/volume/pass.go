package volume

import (
	"context"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// pass is one reconcile of one upper volume.
type pass struct {
	*Controller
	name      string
	interests []interest
	// doubted is the track's, as of the latest world.
	doubted plan.Objects
	// peeking is set for a look without the volume's lock, which must leave no trace.
	peeking bool
	// claimHint leads to the upper claim if nothing else does.
	claimHint cache.ObjectName
	// unhurried is set for the pass of the one worker that brings volumes up to the present format.
	unhurried bool
	// forPod is the claim of the pod that the host has passed, if that is what began the pass.
	forPod *record.ClaimID
	// sought is the lower claim whose disk, if it had one, only a live list can find. searched is set after that list.
	sought   *record.ClaimID
	searched bool

	claimView      cluster.View[*pvc]
	volumeView     cluster.View[*pv]
	lowerClaimView cluster.View[*pvc]
	diskView       cluster.View[*pv]
}

func (c *Controller) newPass(name string) *pass {
	return &pass{
		Controller:     c,
		name:           name,
		claimView:      cluster.View[*pvc]{Kind: c.upper.Claims},
		volumeView:     cluster.View[*pv]{Kind: c.upper.Volumes},
		lowerClaimView: cluster.View[*pvc]{Kind: c.lower.Claims},
		diskView:       cluster.View[*pv]{Kind: c.lower.Volumes},
	}
}

// objectView is the view of one of the four objects.
type objectView struct {
	object plan.Objects
	view
}

type view interface {
	Begin()
	Live() bool
	ReadLive(context.Context) error
	Forget()
}

// views is in the order of live reads. The upper objects come last, so that they are the freshest: they decide whether
// a disk is destroyed.
func (p *pass) views() [4]objectView {
	return [...]objectView{
		{plan.TheLowerClaim, &p.lowerClaimView}, {plan.TheLowerVolume, &p.diskView},
		{plan.TheUpperClaim, &p.claimView}, {plan.TheUpperVolume, &p.volumeView},
	}
}

// forgetAnswers is called at each write. A write can take long, so a live read vouches for one write only.
func (p *pass) forgetAnswers() {
	for _, v := range p.views() {
		v.Forget()
	}
	p.searched = false
}

func (p *pass) await(object plan.Objects, name cache.ObjectName) {
	if i := (interest{object, name}); !p.peeking && !slices.Contains(p.interests, i) {
		p.interests = append(p.interests, i)
		p.tracker.await(p.name, i)
	}
}
