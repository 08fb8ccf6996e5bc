package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The calls here read live, so they work without Run.

// Retire lets go of the upper contents, and makes every Retain final. The marks below stay, so that the handles work.
func (c *Controller) Retire(ctx context.Context) error {
	err := edit(ctx, c.upperContents, func(upper *content) {
		if upper.Labels[record.LabelOwner] == c.Owner {
			upper.Spec.Policy = policyRetain
			delete(upper.Labels, record.LabelOwner)
			metav1.SetMetaDataAnnotation(&upper.ObjectMeta, record.AnnRetiredBy, c.Owner)
			record.SetFinalizer(&upper.ObjectMeta, record.ContentFinalizer, false)
		}
	})
	snapshots, listErr := c.lowerSnapshots.listLive(ctx)
	if err = errors.Join(err, listErr); listErr == nil {
		err = errors.Join(err, edit(ctx, c.lowerContents, func(lower *content) {
			tookIt := func(s *volumeSnapshot) bool { return s.Labels[record.LabelOwner] == c.Owner && lower.boundTo(s) }
			if lower.Labels[record.LabelDiskOwner] == c.Owner || slices.ContainsFunc(snapshots, tookIt) {
				lower.Spec.Policy = policyRetain
				delete(lower.Labels, record.LabelFormerPolicy)
			}
		}))
	}
	if err != nil {
		return fmt.Errorf("let go of the snapshots: %w", err)
	}
	return nil
}

// Reinstate lets a Controller take the retired contents back. Both policies stay Retain.
func (c *Controller) Reinstate(ctx context.Context) error {
	return edit(ctx, c.upperContents, func(upper *content) {
		if upper.Annotations[record.AnnRetiredBy] == c.Owner {
			delete(upper.Annotations, record.AnnRetiredBy)
		}
	})
}

// DropHolder takes an upper cluster's contents off the holders. It destroys nothing: a backup may have their handles.
func (c *Controller) DropHolder(ctx context.Context, upperCluster types.UID) error {
	return edit(ctx, c.lowerContents, func(lower *content) { c.dropFrom(lower, upperCluster) })
}

func (g *gatherer) dropFrom(lower *content, upperCluster types.UID) {
	gone := func(h record.ContentHolder) bool { return h.Cluster == upperCluster }
	stored, _ := g.records.LowerContent(lower) // A reconcile reports a damaged record.
	if lower.Labels[record.LabelDiskOwner] != g.Owner || stored == nil || !slices.ContainsFunc(stored.Holders, gone) {
		return
	}
	if record.Overwritten(lower) || retainedForGood(stored.Holders) {
		delete(lower.Labels, record.LabelFormerPolicy)
	}
	left := *stored
	left.Holders = slices.DeleteFunc(slices.Clone(left.Holders), gone)
	left.Mark(&lower.ObjectMeta, g.Owner)
}

// edit patches each content that the change changes.
func edit(ctx context.Context, contents kind[*content], change func(*content)) error {
	all, err := contents.listLive(ctx)
	for _, one := range all {
		name := cluster.Named(one.Name)
		// A running syncer and the snapshot programs write to contents too.
		failed := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			if one == nil {
				if one, err = contents.Read(ctx, name); one == nil {
					return err
				}
			}
			if diff := record.Diff(one, change); diff != "" {
				_, err = contents.Patch(ctx, one, diff, cluster.Deliver)
			}
			one = nil
			return err
		})
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("patch content %s: %w", name, failed))
		}
	}
	return err
}
