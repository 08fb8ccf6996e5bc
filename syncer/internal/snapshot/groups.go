package snapshot

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

const groupRefusal = "group snapshots of claims that are served from a lower cluster are not supported: take a VolumeSnapshot of each claim"

// refuseGroups shows an error on each group snapshot of the stand-in's driver, until ctx is done. It looks once for the
// CRD, which most clusters lack. Every syncer would write the same, so it does not matter which comes first.
func (c *Controller) refuseGroups(ctx context.Context) {
	resource, found := c.findGroupResource(ctx)
	if !found {
		return
	}
	// A group's content has the few fields that are needed here in the same places as a snapshot's.
	groups, err := open[*content](c.upper, c.Upper, resource, "")
	var inbox engine.Inbox
	if err == nil {
		err = groups.Watch(cluster.Handler[*content]{Changed: func(group *content, _ bool) { inbox.Add(group.Name) }})
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot watch group snapshots")
		return
	}
	refuse := func(ctx context.Context, name string) (_ time.Duration, err error) {
		switch group := groups.Get(cluster.Named(name)); {
		case group == nil || group.Spec.Driver != record.StandInDriver:
		case record.Terminating(group):
			unprotect := func(g *content) { record.SetFinalizer(&g.ObjectMeta, groupBoundProtection, false) }
			if diff := record.Diff(group, unprotect); diff != "" {
				_, err = groups.Patch(ctx, group, diff, cluster.Deliver)
			}
		case group.Status.Error.Message == "":
			_, err = groups.Patch(ctx, group, `{"status":{"readyToUse":false,"error":{"message":"`+groupRefusal+`"}}}`, cluster.Skip,
				"status")
		}
		return 0, err
	}
	var all sync.WaitGroup
	queue := inbox.Open(engine.QueueOptions{Name: "tandem_group_snapshot_" + c.Owner, Clock: c.Clock})
	all.Go(func() { groups.Run(ctx) })
	queue.Run(ctx, 1, refuse, refuse)
	all.Wait()
}

func (c *Controller) findGroupResource(ctx context.Context) (_ schema.GroupVersionResource, found bool) {
	for versions := []string{"v1", "v1beta2", "v1beta1"}; len(versions) > 0; {
		resource := schema.GroupVersionResource{Group: "group" + plan.SnapshotGroup, Version: versions[0],
			Resource: "volumegroupsnapshotcontents"}
		_, err := cluster.List[*unstructured.Unstructured](ctx, c.upper, metav1.ListOptions{}, c.Upper.Resource(resource).List)
		switch {
		case err == nil, ctx.Err() != nil:
			return resource, err == nil
		case apierrors.IsNotFound(err):
			versions = versions[1:]
			continue
		}
		klog.FromContext(ctx).Error(err, "Cannot list group snapshots, and will try again")
		select {
		case <-c.Clock.After(c.OrphanInterval):
		case <-ctx.Done():
			versions = nil
		}
	}
	return schema.GroupVersionResource{}, false
}
