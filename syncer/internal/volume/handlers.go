package volume

import (
	"github.com/tandem/tandem/syncer/internal/driver"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// follow queues the volumes that an object leads to. Those that have asked for it are woken anyway.
func (c *Controller) follow(e driver.Event) {
	if e.Object == nil {
		return
	}
	_, offered := e.Object.GetAnnotations()[record.AnnOffer]
	leads := c.Leads(c.look(), e.Kind, e.Object)
	for _, lead := range leads {
		c.tracks.Enqueue(lead.Volume, lead.Ours, func(tr *track) {
			lead.Note(&tr.Memory)
			c.noteEvent(lead.Volume, tr, e)
		})
	}
	switch e.Kind {
	case plan.TheUpperClaim:
		claim := e.Object.(*pvc)
		c.Placer.Changed(record.VolumeNameOf(claim), claim)
		offered = len(leads) > 1
	case plan.TheUpperClass:
		c.followUnbound(e.Object.GetName())
	}
	if offered {
		select {
		case c.offersChanged <- struct{}{}:
		default:
		}
	}
}

func (c *Controller) noteEvent(volume string, tr *track, e driver.Event) {
	c.NoteEvent(&tr.Memory, volume, e.Kind, e.Object, e.Deleted)
}

// NodeChanged notices a node that goes, or that becomes one of ours, after the scheduler has chosen it for a claim.
func (c *Controller) NodeChanged(name string) {
	if c.Nodes.Has(name) || !c.Nodes.Exists(name) {
		for class := range c.Classes {
			c.followUnbound(class)
		}
	}
}

// followUnbound looks again at the claims that may have become ours to serve.
func (c *Controller) followUnbound(class string) {
	if _, mapped := c.Classes[class]; mapped {
		for _, claim := range c.Unbound(class) {
			c.follow(driver.Event{Kind: plan.TheUpperClaim, Object: claim})
		}
	}
}
