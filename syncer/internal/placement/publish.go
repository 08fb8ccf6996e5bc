package placement

import (
	"context"
	"errors"
	"fmt"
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

// reconcileClass withdraws the room before it hands claims back, or the scheduler would choose the same node again.
func (c *capacity) reconcileClass(ctx context.Context, class string) (recheck time.Duration, err error) {
	outage, paused := c.outage.Load(), c.pauseOf(class).until.Sub(c.Clock.Now())
	var r room
	if outage == nil && paused <= 0 {
		if !c.reports.Tried() || !c.lowerNodes.Tried() || !c.drivers.Tried() {
			return 0, nil
		}
		r = c.roomOfClass(c.Classes[class])
	}
	key := "capacity/" + class
	if err = c.publish(ctx, class, r); engine.Refused(err) || apierrors.IsNotFound(err) {
		c.events.Repeat(key, engine.Warning(record.DriverRef(), plan.ReasonRefused,
			"%q cannot publish the capacity of class %s in namespace %s: %v: apply deploy/upper-capacity.yaml", c.Owner, class,
			c.CapacityNamespace, err))
	} else if err == nil {
		c.events.Forget(key)
	}
	if outage != nil {
		err = errors.Join(err, c.handBackInOutage(ctx, class, *outage))
	}
	return max(paused, 0), err
}

// roomOfClass is what the lower scheduler would go by. It heeds reports only for a WaitForFirstConsumer class whose
// CSIDriver asks for that, and only those that match a node.
func (c *capacity) roomOfClass(name string) room {
	class := c.lower.Class(name)
	tracked := plan.ClassWaits(class) && c.reports.Synced()
	reports := c.reports.ByIndex(indexByClass, name)
	if tracked && c.drivers.Synced() {
		driver := c.drivers.Get(cluster.Named(class.Provisioner))
		tracked = driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false)
	} else if len(reports) == 0 {
		tracked = false
	}
	if !tracked {
		return room{ample, ample}
	}
	if c.lowerNodes.Synced() {
		nodes := c.lowerNodes.List()
		reports = slices.DeleteFunc(reports, func(report *storageCapacity) bool { return !reachable(report, nodes) })
	}
	return roomBelow(reports)
}

// publish leaves the class with one object, or with none if the scheduler would not read it.
func (c *capacity) publish(ctx context.Context, class string, r room) error {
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
	for _, requirement := range c.Nodes.Requirements() {
		topology.MatchExpressions = append(topology.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: requirement.Key, Operator: metav1.LabelSelectorOpIn, Values: requirement.Values})
	}
	return &storageCapacity{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.CapacityNamespace, Name: record.CapacityName(c.Owner, class, metav1.FormatLabelSelector(topology)),
			Labels: map[string]string{record.LabelOwner: c.Owner},
		},
		StorageClassName: class, NodeTopology: topology, Capacity: quantity(r.total), MaximumVolumeSize: quantity(r.largest),
	}
}

func (c *capacity) selector() string { return record.LabelOwner + "=" + c.Owner }

func (c *capacity) retire(ctx context.Context) error {
	all, err := cluster.List[*storageCapacity](ctx, c.upper, metav1.ListOptions{LabelSelector: c.selector()},
		c.upper.Client.StorageV1().CSIStorageCapacities(c.CapacityNamespace).List)
	for _, shown := range all {
		err = errors.Join(err, c.published.Delete(ctx, shown))
	}
	if err != nil {
		return fmt.Errorf("remove the published capacity: %w", err)
	}
	return nil
}
