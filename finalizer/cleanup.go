package finalizer

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A Cleanup is work that must be done before an object goes.
type Cleanup[T Object] struct {
	// Name stands for the cleanup in Events, errors and outcomes. It is required.
	Name string

	// Run does the work and returns zero and nil when it is done. A positive retryAfter says "not yet" without an
	// error. Every attempt starts again from the first cleanup, and may be given an outdated copy of an object that is
	// gone already, so Run must be safe to repeat and should know objects by UID.
	Run func(ctx context.Context, obj T) (retryAfter time.Duration, err error)
}

// runCleanups stops at the first cleanup that is not done, and names it.
func (g *Guard[T]) runCleanups(ctx context.Context, obj T) (Hold, error) {
	for _, cleanup := range g.options.Cleanups {
		after, err := contain(ctx, func() (time.Duration, error) { return cleanup.Run(ctx, obj) })
		if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			err = fmt.Errorf("%w: no retry can succeed there, so have the cleanup create it in another namespace, or do without it", err)
		}
		if err != nil {
			return Hold{By: []string{cleanup.Name}}, fmt.Errorf("cleanup %q failed: %w", cleanup.Name, err)
		}
		if after != 0 {
			return Hold{By: []string{cleanup.Name}, RetryAfter: soonest(0, after)}, nil
		}
	}
	return Hold{}, nil
}
