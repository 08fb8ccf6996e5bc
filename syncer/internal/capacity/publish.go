package capacity

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// reconcile withdraws the room before it hands claims back, or the scheduler would choose the same node again.
func (c *Controller) reconcile(ctx context.Context, class string) (recheck time.Duration, err error) {
	c.mu.Lock()
	known, outage, paused := c.known, c.outage, c.pauses[class].until.Sub(c.Clock.Now())
	c.mu.Unlock()
	var r room
	switch {
	case outage != nil, paused > 0:
	case !known:
		return 0, nil
	default:
		r = roomBelow(c.reports.ByIndex(indexByClass, c.Classes[class]))
	}
	key := "capacity/" + class
	if err = c.publish(ctx, class, r); engine.Refused(err) || apierrors.IsNotFound(err) {
		c.events.Hold(key, engine.Warning(record.DriverRef(), plan.ReasonRefused,
			"%q cannot publish the capacity of class %s in namespace %s: %v: apply deploy/upper-capacity.yaml", c.Owner, class, c.Namespace, err))
	} else if err == nil {
		c.events.Forget(key)
	}
	if outage != nil {
		err = errors.Join(err, c.handBack(ctx, class, outage))
	}
	return max(paused, 0), err
}

// publish leaves the class with one object, or with none if the scheduler would not read it.
func (c *Controller) publish(ctx context.Context, class string, r room) error {
	var name string
	_, mapped := c.Classes[class]
	if upper := c.upper.Class(class); mapped && plan.ClassWaits(upper) && upper.Provisioner == record.StandInDriver {
		wanted := c.describe(class, r)
		if name = wanted.Name; c.published.Get(cache.MetaObjectToName(wanted)) == nil {
			if _, err := c.published.Create(ctx, wanted); err != nil {
				return err
			}
		}
	}
	for _, shown := range c.published.ByIndex(indexByClass, class) {
		var err error
		if shown.Name != name {
			err = c.published.Delete(ctx, shown)
		} else if r.outdates(roomOf(shown)) {
			_, err = c.published.Patch(ctx, shown, fmt.Sprintf(`{"capacity":%q,"maximumVolumeSize":%q}`, quantity(r.total), quantity(r.largest)), cluster.Skip)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func quantity(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

func (c *Controller) describe(class string, r room) *storageCapacity {
	topology := &metav1.LabelSelector{}
	for _, requirement := range c.Nodes.Requirements() {
		topology.MatchExpressions = append(topology.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: requirement.Key, Operator: metav1.LabelSelectorOpIn, Values: requirement.Values})
	}
	return &storageCapacity{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.Namespace, Name: record.CapacityName(c.Owner, class, metav1.FormatLabelSelector(topology)),
			Labels: map[string]string{record.LabelOwner: c.Owner},
		},
		StorageClassName: class, NodeTopology: topology, Capacity: quantity(r.total), MaximumVolumeSize: quantity(r.largest),
	}
}

// handBack does not go through the volume's reconcile, whose worker may be waiting for the lower cluster. Should that
// make the upper volume all the same, its name is the lock: the claim binds to it, and the next syncer withdraws.
func (c *Controller) handBack(ctx context.Context, class string, outage error) (err error) {
	for _, claim := range c.Returnable(class) {
		if _, failed := c.upper.Claims.Patch(ctx, claim, plan.HandBackPatch, cluster.Deliver); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		// Under the volume's key, the Event is forgotten when the volume is.
		c.events.Say(record.VolumeNameOf(claim), engine.Warning(*record.IDOf(claim).Ref(), plan.ReasonUnreachable,
			"the lower cluster of %q does not answer, so the scheduler is asked to choose again: %v", c.Owner, outage))
	}
	return err
}

// Retire deletes what was published. It works without Run.
func (c *Controller) Retire(ctx context.Context) error {
	all, err := cluster.List[*storageCapacity](ctx, c.upper, metav1.ListOptions{LabelSelector: c.selector()}, c.upper.Client.StorageV1().CSIStorageCapacities(c.Namespace).List)
	for _, shown := range all {
		err = errors.Join(err, c.published.Delete(ctx, shown))
	}
	if err != nil {
		return fmt.Errorf("remove the published capacity: %w", err)
	}
	return nil
}
