package placement

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// PodOf says what a claim's pod means for it. The volume is reconsidered when that changes.
func (c *Controller) PodOf(s plan.Standing) plan.Pod {
	if !s.NeedsPlaceholder && (!s.New || !c.EmptyClaimsWait && !c.Volumes.HasUnfilled(s.Claim.Namespace)) {
		c.Forget(s.Volume)
		return plan.Pod{}
	}
	verdict := c.verdictOn(s)
	c.mu.Lock()
	c.told[s.Volume] = verdict
	c.mu.Unlock()
	select {
	case c.podsNeeded <- struct{}{}:
	default:
	}
	return verdict
}

// Forget is for a volume that no longer asks PodOf.
func (c *Controller) Forget(volume string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.told, volume)
}

// reconsider queues the volumes for which their pod now means something else than they last heard.
func (c *Controller) reconsider(g Group) {
	for _, s := range g.claims {
		c.mu.Lock()
		told, asked := c.told[s.Volume]
		c.mu.Unlock()
		if asked && told != c.verdictOn(s) {
			c.Volumes.Reconsider(s.Volume)
		}
	}
}

func (c *Controller) verdictOn(s plan.Standing) plan.Pod {
	watch := c.watch.Load()
	switch err := watch.unavailable(); {
	case errors.Is(err, errNotSynced):
		return plan.Pod{Wait: fmt.Sprintf("waiting for %q to read the pods of both clusters", c.Owner), Siblings: true}
	case err != nil && s.NeedsPlaceholder:
		return plan.Pod{Failure: fmt.Sprintf("%q cannot have this claim's disk made: %v", c.Owner, err)}
	}
	g := c.groupOf(watch, s)
	verdict := g.Verdict(s)
	if s.NeedsPlaceholder {
		verdict.Failure = c.attemptOf(g.key()).failure
	}
	return verdict
}

// groupOf returns a claim's group. Of several pods that wait for the claim, that is the first which is not held up.
func (c *Controller) groupOf(watch *podWatch, s plan.Standing) Group {
	first := NewGroup(nil, s)
	for i, p := range c.podsOf(watch, s.Claim) {
		g := c.groupOfPod(p)
		if g.Verdict(s).Wait == "" {
			return g
		}
		if i == 0 {
			first = g
		}
	}
	return first
}

func (c *Controller) groupOfPod(p *pod) Group {
	var claims []plan.Standing
	for _, name := range claimsOf(p) {
		if claim := c.upper.Claims.Get(name); claim != nil {
			claims = append(claims, c.standingOf(claim))
		}
	}
	return NewGroup(p, claims...)
}

func (c *Controller) standingOf(claim *pvc) plan.Standing {
	return c.Volumes.Standing(record.VolumeNameOf(claim), cache.MetaObjectToName(claim))
}

// attempt is what is remembered of a group's placeholder. Losing it costs a request.
type attempt struct {
	placeholder string
	// failure says why it has no disk made.
	failure string
	// next is the earliest time for another request.
	next time.Time
	// deleted is the informer's copy of a placeholder that we have deleted, until the informer shows that.
	deleted *pod
}

func (c *Controller) attemptOf(key string) attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attempts[key]
}
