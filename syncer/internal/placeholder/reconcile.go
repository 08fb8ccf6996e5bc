package placeholder

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// attempt is what is remembered of an upper pod. Losing it costs a wait.
type attempt struct {
	// stage, hasPlaceholder and claims are as of the last reconcile. The claims are woken when the first two change.
	stage          plan.Group
	hasPlaceholder bool
	claims         []*pvc

	failingSince time.Time
	handBacks    uint8
	// goingBack is why the claims are to be handed back, until all of them are.
	goingBack string
}

func (c *Controller) update(key string, change func(*attempt)) attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.attempts[key]
	change(&a)
	c.attempts[key] = a
	return a
}

func eventKey(key string) string { return "pod/" + key }

func (c *Controller) reconcile(ctx context.Context, key string) (recheck time.Duration, err error) {
	var upper *pod
	if name, err := cache.ParseObjectName(key); err == nil {
		upper = c.pods.Get(name)
	}
	g := c.groupOf(upper)
	if why := c.update(key, func(*attempt) {}).goingBack; why != "" {
		err = c.handBack(ctx, key, g, why)
		g = c.groupOf(upper) // The claims that went back have lost their selected node.
	}
	defer c.wake(key, g)
	if err != nil {
		return 0, err
	}
	failure, err := c.converge(ctx, key, upper, g.placeholderClaims())
	if err != nil {
		return 0, err
	}
	now := c.Clock.Now()
	a := c.update(key, func(a *attempt) {
		if failure == "" {
			a.failingSince = time.Time{}
		} else if a.failingSince.IsZero() {
			a.failingSince = now
		}
	})
	if failure == "" {
		return 0, nil
	}
	// A cluster autoscaler, or a pod that ends, may yet make room.
	if left := a.failingSince.Add(plan.Backoff(c.Patience, a.handBacks)).Sub(now); left > 0 {
		return min(left, c.Patience), nil
	}
	why := fmt.Sprintf("the placeholder of pod %s has failed in the lower cluster of %q: %s", upper.Name, c.Owner, failure)
	if !g.members[0].Waits {
		// No scheduler chose this cluster, so there is nobody to hand them back to.
		for _, s := range g.members {
			c.events.Hold(record.VolumeNameOf(s.Claim), engine.Warning(*record.IDOf(s.Claim).Ref(), plan.ReasonPlaceholder, "%s", why))
		}
		return c.Patience, nil
	}
	if left := c.RoomShownFor(g.members[0].Claim); left > 0 {
		return left, nil
	}
	for _, s := range g.members {
		c.Refused(s.Claim)
	}
	c.update(key, func(a *attempt) {
		a.goingBack, a.failingSince, a.handBacks = why, time.Time{}, min(a.handBacks, math.MaxUint8-1)+1
	})
	c.inbox.Add(key)
	return 0, nil
}

// handBack comes before the placeholder is deleted, which would let a claim that has its disk be published alone.
func (c *Controller) handBack(ctx context.Context, key string, g group, why string) error {
	for _, s := range g.members {
		if !s.Waits || s.Placement != plan.PlacedHere {
			continue
		}
		if _, err := c.upper.Claims.Patch(ctx, s.Claim, plan.HandBackPatch, cluster.Deliver); err != nil {
			return fmt.Errorf("hand claim %s back: %w", s.Claim.Name, err)
		}
		c.events.Say(eventKey(key), engine.Warning(*record.IDOf(s.Claim).Ref(), plan.ReasonPlaceholder, "%s. The scheduler is asked to choose again", why))
	}
	c.update(key, func(a *attempt) {
		if a.goingBack == why {
			a.goingBack = ""
		}
	})
	return nil
}

// converge leaves the pod with the placeholder for these lower claims, or with none. failure says why that
// placeholder cannot be created or scheduled.
func (c *Controller) converge(ctx context.Context, key string, upper *pod, claims []*pvc) (failure string, _ error) {
	var present *pod
	for _, p := range c.placeholdersOf(key) {
		if claims != nil && p.Name == placeholderName(c.Owner, upper, claims) {
			present = p
		} else if !record.Terminating(p) {
			if err := c.placeholders.Delete(ctx, p); err != nil {
				return "", fmt.Errorf("delete placeholder %s: %w", cache.MetaObjectToName(p), err)
			}
		}
	}
	switch {
	case claims == nil:
		return "", nil
	case present != nil:
		return failureOf(present), nil
	}
	err := c.create(ctx, upper, claims)
	if engine.Refused(err) {
		return "it cannot be created: " + err.Error(), nil
	}
	return "", err
}

func (c *Controller) create(ctx context.Context, upper *pod, claims []*pvc) (err error) {
	var placement Placement
	if c.Place != nil {
		placement, err = engine.CallHook(ctx, "PlaceholderOptions.Place", func(ctx context.Context) (Placement, error) { return c.Place(ctx, upper.DeepCopy()) })
	}
	if err == nil {
		_, err = c.placeholders.Create(ctx, newPod(c.Owner, c.Image, upper, claims, placement))
	}
	return err
}

func (c *Controller) placeholdersOf(key string) []*pod {
	return slices.DeleteFunc(c.placeholders.ByIndex(indexByUpperPod, key), func(p *pod) bool { return !isPlaceholder(p) })
}

// wake has the pod's claims looked at again if what they wait for has changed, and forgets a pod that has
// neither new claims nor a placeholder.
func (c *Controller) wake(key string, g group) {
	stage, hasPlaceholder := g.stage(), len(c.placeholdersOf(key)) > 0
	var claims, woken []*pvc
	for _, s := range g.members {
		claims = append(claims, s.Claim)
	}
	c.update(key, func(a *attempt) {
		if stage != a.stage || hasPlaceholder != a.hasPlaceholder {
			woken = slices.Concat(a.claims, claims)
		}
		a.stage, a.hasPlaceholder, a.claims = stage, hasPlaceholder, claims
	})
	for _, claim := range woken {
		c.Reconsider(claim)
	}
	if stage == plan.NoPod && !hasPlaceholder {
		c.mu.Lock()
		delete(c.attempts, key)
		c.mu.Unlock()
		c.events.Forget(eventKey(key))
	}
}
