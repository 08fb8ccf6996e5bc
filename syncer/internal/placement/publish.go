package placement

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// reconcile withdraws the room before it hands claims back, or the scheduler would choose the same node again.
func (c *capacity) reconcile(ctx context.Context, class string) (recheck time.Duration, err error) {
	c.mu.Lock()
	readable, outage, paused := maps.Clone(c.readable), c.outage, c.pauses[class].until.Sub(c.placer.Clock.Now())
	c.mu.Unlock()
	var r room
	switch {
	case outage != nil, paused > 0:
	case len(readable) < 3:
		return 0, nil
	default:
		r = c.roomOfClass(c.placer.Classes[class], readable)
	}
	key := "capacity/" + class
	if err = c.publish(ctx, class, r); engine.Refused(err) || apierrors.IsNotFound(err) {
		c.placer.events.Repeat(key, engine.Warning(record.DriverRef(), plan.ReasonRefused,
			"%q cannot publish the capacity of class %s in namespace %s: %v: apply deploy/upper-capacity.yaml", c.placer.Owner, class,
			c.placer.CapacityNamespace, err))
	} else if err == nil {
		c.placer.events.Forget(key)
	}
	if outage != nil {
		err = errors.Join(err, c.placer.handBackInOutage(ctx, class, outage))
	}
	return max(paused, 0), err
}

// roomOfClass is what the lower scheduler would go by. It heeds reports only for a WaitForFirstConsumer class whose
// CSIDriver asks for that, and only those that match a node.
func (c *capacity) roomOfClass(name string, readable map[string]bool) room {
	class, reports := c.placer.lower.Class(name), c.reports.ByIndex(indexByClass, name)
	tracked := plan.ClassWaits(class) && readable[kindReports]
	if tracked && readable[kindDrivers] {
		driver := c.drivers.Get(cluster.Named(class.Provisioner))
		tracked = driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false)
	} else if len(reports) == 0 {
		tracked = false
	}
	if !tracked {
		return room{ample, ample}
	}
	if readable[kindNodes] {
		nodes := c.nodes.List()
		reports = slices.DeleteFunc(reports, func(report *storageCapacity) bool { return !reachable(report, nodes) })
	}
	return roomBelow(reports)
}

// publish leaves the class with one object, or with none if the scheduler would not read it.
func (c *capacity) publish(ctx context.Context, class string, r room) error {
	var name string
	_, mapped := c.placer.Classes[class]
	if upper := c.placer.upper.Class(class); mapped && plan.ClassWaits(upper) && upper.Provisioner == record.StandInDriver {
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
			_, err = c.published.Patch(ctx, shown,
				fmt.Sprintf(`{"capacity":%q,"maximumVolumeSize":%q}`, quantity(r.total), quantity(r.largest)), cluster.Skip)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func quantity(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

func (c *capacity) describe(class string, r room) *storageCapacity {
	topology := &metav1.LabelSelector{}
	for _, requirement := range c.placer.Nodes.Requirements() {
		topology.MatchExpressions = append(topology.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: requirement.Key, Operator: metav1.LabelSelectorOpIn, Values: requirement.Values})
	}
	return &storageCapacity{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.placer.CapacityNamespace, Name: record.CapacityName(c.placer.Owner, class, metav1.FormatLabelSelector(topology)),
			Labels: map[string]string{record.LabelOwner: c.placer.Owner},
		},
		StorageClassName: class, NodeTopology: topology, Capacity: quantity(r.total), MaximumVolumeSize: quantity(r.largest),
	}
}

func (c *capacity) retire(ctx context.Context) error {
	all, err := cluster.List[*storageCapacity](ctx, c.placer.upper, metav1.ListOptions{LabelSelector: c.selector()},
		c.placer.upper.Client.StorageV1().CSIStorageCapacities(c.placer.CapacityNamespace).List)
	for _, shown := range all {
		err = errors.Join(err, c.published.Delete(ctx, shown))
	}
	if err != nil {
		return fmt.Errorf("remove the published capacity: %w", err)
	}
	return nil
}
