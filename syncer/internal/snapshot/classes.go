package snapshot

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
)

var classResource = schema.GroupVersionResource{Group: plan.SnapshotGroup, Version: "v1", Resource: "volumesnapshotclasses"}

// checkClass reads the lower snapshot class that a new object names. That is too rare to be worth an informer.
func (c *Controller) checkClass(ctx context.Context, w *world, d plan.Decision) error {
	switch d.Step {
	case plan.TakeSnapshot:
		// The lower cluster would ask that class's driver for a snapshot of another driver's disk.
		name := d.Object.(*volumeSnapshot).Spec.Class
		found, err := c.driverOfClass(ctx, name)
		if disk := w.source.Spec.CSI; found != "" && disk != nil && found != disk.Driver {
			return engine.Refusal(fmt.Errorf("lower snapshot class %s is for driver %s, and the disk has driver %s: "+
				`map the upper class to one of that driver, or to "" for its default`, name, found, disk.Driver))
		}
		return err
	case plan.CreateAlias:
		// The class gives the driver its secret for listing snapshots. Without the class, the alias would never be ready.
		alias := d.Object.(*content)
		found, err := c.driverOfClass(ctx, alias.Spec.Class)
		if found != alias.Spec.Driver {
			alias.Spec.Class = ""
		}
		return err
	}
	return nil
}

// driverOfClass returns "" for a class that does not exist.
func (c *Controller) driverOfClass(ctx context.Context, name string) (found string, _ error) {
	if name == "" {
		return "", nil
	}
	err := c.lower.Read(ctx, func(ctx context.Context) error {
		class, err := c.Lower.Resource(classResource).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			found, _, _ = unstructured.NestedString(class.Object, "driver") // The CRD requires it.
		}
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return "", nil
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w: apply deploy/lower-snapshots.yaml", err)
	}
	return found, err
}
