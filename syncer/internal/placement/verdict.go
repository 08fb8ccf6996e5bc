package placement

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func (c *Controller) verdictOn(s plan.Standing) plan.Pod {
	watch := c.currentWatch()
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
}

func (c *Controller) attemptOf(key string) attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attempts[key]
}
