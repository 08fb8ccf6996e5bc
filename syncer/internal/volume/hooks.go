package volume

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// callHooks has the host fill in what the plan cannot know of a new object.
func (c *Controller) callHooks(ctx context.Context, w *plan.World, d plan.Decision) error {
	switch {
	case d.Step == plan.CreateProjection:
		return c.mapSecrets(ctx, w.Volume, d.Object.(*pv))
	case d.Step.Creates(plan.TheLowerClaim) && w.MappedSource() != "":
		return c.mapDataSource(ctx, w.Claim, d.Object.(*pvc))
	}
	return nil
}

func (c *Controller) mapDataSource(ctx context.Context, upper, lower *pvc) error {
	source := plan.DataSourceOf(&lower.Spec)
	if source == nil {
		return nil // It is made for a disk that exists.
	}
	mapped, err := engine.CallHook(ctx, "Options.MapDataSource", func(ctx context.Context) (corev1.TypedObjectReference, error) {
		mapped, err := c.MapDataSource(ctx, upper, *source)
		if err == nil && (mapped.Kind == "" || mapped.Name == "") {
			err = errors.New("the host's Options.MapDataSource returned no kind or no name")
		}
		return mapped, err
	})
	if err != nil {
		return fmt.Errorf("data source %s %s: %w", source.Kind, source.Name, err)
	}
	plan.SetDataSource(&lower.Spec, mapped)
	return nil
}

// mapSecrets changes a projection's secret references to lower ones. Secrets are never copied.
func (c *Controller) mapSecrets(ctx context.Context, upper, projection *pv) error {
	for _, ref := range plan.SecretsOf(projection.Spec.CSI) {
		secret := *ref
		lower, err := engine.CallHook(ctx, "Options.Projection.MapSecret", func(ctx context.Context) (corev1.SecretReference, error) {
			return c.MapSecret(ctx, upper, secret)
		})
		if err != nil {
			return fmt.Errorf("secret %s/%s: %w", ref.Namespace, ref.Name, err)
		}
		*ref = lower
	}
	return nil
}
