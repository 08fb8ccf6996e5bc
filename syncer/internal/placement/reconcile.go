package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// scaleUpTimeout is how long a placeholder waits for a node that an autoscaler has promised it.
const scaleUpTimeout = 15 * time.Minute

func (c *Controller) reconcile(ctx context.Context, key string) (recheck time.Duration, err error) {
	watch := c.watch.Load()
	unavailable := watch.unavailable()
	if errors.Is(unavailable, errNotSynced) {
		return 0, nil
	}
	g := c.groupWithKey(watch, key)
	defer c.reconsider(g)
	if err := c.steer(ctx, g); err != nil || unavailable != nil {
		return 0, err
	}
	a, err := c.converge(ctx, watch, key, g)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attempts[key] = a; a == (attempt{}) {
		delete(c.attempts, key)
	}
	if a.placeholder == "" {
		c.retries.Forget(key)
	}
	return max(a.next.Sub(c.Clock.Now()), 0), err
}

// groupWithKey returns no claims for a pod that does not wait, and for a volume whose claim belongs to a pod's group.
func (c *Controller) groupWithKey(watch *podWatch, key string) Group {
	if !strings.Contains(key, "/") {
		if s := c.Volumes.Standing(key, cache.ObjectName{}); len(c.podsOf(watch, s.Claim)) == 0 {
			return NewGroup(nil, s)
		}
	} else if item, found, _ := watch.pods.GetStore().GetByKey(key); found && c.waits(item.(*pod)) { // A cache cannot fail.
		return c.groupOfPod(item.(*pod))
	}
	return Group{}
}

// converge leaves the group with the placeholder that it needs, or with none.
func (c *Controller) converge(ctx context.Context, watch *podWatch, key string, g Group) (a attempt, err error) {
	claims := g.PlaceholderClaims()
	if slices.ContainsFunc(claims, func(s plan.Standing) bool { return c.sourceAwaitsItsPod(watch, s) }) {
		claims, a.next = nil, c.Clock.Now().Add(c.Waits.Poll) // Nothing wakes this group if that pod is deleted.
	}
	// Of the pods that share a claim, only one has a placeholder for its sake.
	if slices.ContainsFunc(claims, func(s plan.Standing) bool { return s.NeedsPlaceholder && c.groupOf(watch, s).key() == key }) {
		a.placeholder = placeholderName(c.Owner, c.upper.ID(), g, claims)
	}
	last := c.attemptOf(key)
	var present *pod
	for _, p := range byIndex(watch.placeholders, indexByGroup, key) {
		if p.Name == a.placeholder {
			present = p
			continue
		}
		if p != last.deleted {
			if err := c.deletePlaceholder(ctx, p); err != nil {
				return a, err
			}
		}
		a.deleted = p
	}
	now := c.Clock.Now()
	switch mustWait := last.placeholder == a.placeholder && now.Before(last.next); {
	case a.placeholder == "":
	case mustWait && (present == nil || last.failure != "" && whyUnschedulable(present) != ""):
		return last, nil
	case present == nil:
		// The wait also gives the informer time to show the new pod.
		err = c.createPlaceholder(ctx, g, claims)
		if a.next = now.Add(c.retries.When(key)); engine.Refused(err) {
			a.failure, err = fmt.Sprintf("its placeholder cannot be created in the lower cluster of %q: %v", c.Owner, err), nil
		}
	case present.Spec.NodeName != "":
		a.next, err = c.passNodeOn(ctx, claims, present.Spec.NodeName, last.next)
	case whyUnschedulable(present) != "":
		var coming bool
		if coming, err = c.nodeIsComing(ctx, present); err == nil {
			a.next = now.Add(max(c.Waits.Poll/3, now.Sub(present.CreationTimestamp.Time)/4))
		}
		if !coming {
			a.failure = fmt.Sprintf(
				"its placeholder cannot be scheduled in the lower cluster of %q: %s", c.Owner, whyUnschedulable(present))
		}
	}
	return a, err
}

// sourceAwaitsItsPod reports whether a clone's source has no disk, and an upper pod is on its way to have that made where it can
// run. A pod that waits for a clone or a restore does not count: it may be waiting for this one. Nor does one for long that the
// upper scheduler does not place.
func (c *Controller) sourceAwaitsItsPod(watch *podWatch, s plan.Standing) bool {
	if s.Claim == nil || s.SourceClaim == nil || s.SourceClaim.Spec.VolumeName != "" {
		return false
	}
	source := c.upper.Claims.Get(cache.NewObjectName(s.Claim.Namespace, plan.CloneSourceOf(s.Claim)))
	justAsked := c.Clock.Since(s.Lower.CreationTimestamp.Time) < c.Waits.Usual
	unfilled := func(other plan.Standing) bool {
		return other.Claim != nil && plan.DataSourceOf(&other.Claim.Spec) != nil && !hasDisk(other)
	}
	return slices.ContainsFunc(c.podsOf(watch, source), func(p *pod) bool {
		return (p.Spec.NodeName != "" || justAsked) && !slices.ContainsFunc(c.groupOfPod(p).claims, unfilled)
	})
}

// whyUnschedulable returns "" unless the lower scheduler has found no node for a pod.
func whyUnschedulable(p *pod) string {
	for _, condition := range p.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return condition.Message
		}
	}
	return ""
}

// nodeIsComing reports whether the cluster autoscaler or Karpenter has said that it adds a node for a pod.
func (c *Controller) nodeIsComing(ctx context.Context, p *pod) (bool, error) {
	if c.Clock.Since(p.CreationTimestamp.Time) > scaleUpTimeout {
		return false, nil
	}
	options := metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(p.UID)}
	events, err := cluster.List[*corev1.Event](ctx, c.lower, options, c.lower.Client.CoreV1().Events(p.Namespace).List)
	for _, event := range events {
		if event.InvolvedObject.UID == p.UID && (event.Reason == "TriggeredScaleUp" || event.Reason == "Nominated") {
			return true, nil
		}
	}
	return false, err
}

func (c *Controller) createPlaceholder(ctx context.Context, g Group, claims []plan.Standing) error {
	shape, err := c.shapeFor(ctx, g, claims)
	if err != nil {
		return err
	}
	p := newPlaceholder(c.Owner, c.upper.ID(), g, claims, shape)
	create := func(ctx context.Context) error {
		_, err := c.lower.Client.CoreV1().Pods(p.Namespace).Create(ctx, p, metav1.CreateOptions{FieldManager: cluster.FieldManager})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	}
	if err = c.lower.Write(ctx, create); g.pod == nil && apierrors.IsForbidden(err) {
		// A limit range that refuses a bare placeholder's requests has defaults that it admits.
		if p.Spec.Containers[0].Resources = (corev1.ResourceRequirements{}); c.lower.Write(ctx, create) == nil {
			return nil
		}
	}
	return err
}

// deletePlaceholder leaves a pod alone that only has our label.
func (c *Controller) deletePlaceholder(ctx context.Context, p *pod) error {
	if !isPlaceholder(p) || record.Terminating(p) {
		return nil
	}
	err := c.lower.Write(ctx, func(ctx context.Context) error {
		return c.lower.Client.CoreV1().Pods(p.Namespace).Delete(ctx, p.Name, *metav1.NewPreconditionDeleteOptions(string(p.UID)))
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete placeholder %s: %w", keyOf(p), err)
	}
	return nil
}

func (c *Controller) removePlaceholders(ctx context.Context) error {
	all, err := cluster.List[*pod](ctx, c.lower, c.ownPlaceholders(), c.lower.Client.CoreV1().Pods(c.lower.Namespace).List)
	if apierrors.IsForbidden(err) {
		return nil // Without that right we have made none.
	}
	upper, unread := c.upper.ReadID(ctx) // The informers need not have been started.
	err = errors.Join(err, unread)
	for _, p := range all {
		if !ofAnotherCluster(p, upper) {
			err = errors.Join(err, c.deletePlaceholder(ctx, p))
		}
	}
	if err != nil {
		return fmt.Errorf("remove the placeholders: %w", err)
	}
	return nil
}
