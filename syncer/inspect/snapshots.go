package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
	"github.com/tandem/tandem/syncer/internal/snapshot"
)

type untyped = *unstructured.Unstructured

func snapshotResource(name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: plan.SnapshotGroup, Version: "v1", Resource: name}
}

// field returns "" for one that is absent.
func field(obj untyped, path ...string) string {
	value, _, _ := unstructured.NestedString(obj.Object, path...)
	return value
}

// orphanedSnapshots finds none in a lower cluster that has no snapshots, or whose client may not list them: an account
// without that permission has made none.
func (p *pair) orphanedSnapshots(ctx context.Context, upper dynamic.Interface, lower syncer.Cluster, owner string) (all []Orphan, _ error) {
	if borrow.IsNil(upper) || borrow.IsNil(lower.Dynamic) {
		return nil, nil
	}
	contents, err := list[untyped](ctx, metav1.ListOptions{}, lower.Dynamic.Resource(snapshotResource("volumesnapshotcontents")).List)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, readError(Lower, err)
	}
	snapshots, err := list[untyped](ctx, metav1.ListOptions{LabelSelector: record.LabelOwner},
		lower.Dynamic.Resource(snapshotResource("volumesnapshots")).Namespace(lower.Namespace).List)
	if err != nil {
		return nil, readError(Lower, err)
	}
	maps.DeleteFunc(contents, func(_ cache.ObjectName, c untyped) bool {
		return c.GetLabels()[record.LabelDiskOwner] == "" && c.GetAnnotations()[record.AnnUpperContent] == "" // An alias has no label.
	})
	if len(contents)+len(snapshots) == 0 {
		return nil, nil
	}
	above, err := list[untyped](ctx, metav1.ListOptions{}, upper.Resource(snapshotResource("volumesnapshotcontents")).List)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, readError(Upper, err)
	}
	found, err := snapshot.OrphansIn(owner, p.upper.id, snapshots, contents, above)
	if err != nil {
		return nil, fmt.Errorf("inspect: cannot read the snapshots: %w", err)
	}
	unseen := sets.New[string]()
	for _, content := range above {
		if stored, _ := p.records.UpperContent(content); stored == nil || stored.UID != content.GetUID() || stored.Handle == "" {
			handle := cmp.Or(field(content, "spec", "source", "snapshotHandle"), field(content, "status", "snapshotHandle"))
			unseen.Insert(record.ParseHandle(handle).LowerContent) // It may become a holder once a syncer has seen it.
		}
	}
	mayExist := func(h record.ContentHolder) bool { return h.Cluster != p.upper.id || above.named(h.Name) != nil }
	for _, f := range found {
		switch content := contents.named(f.LowerContent); {
		case f.Record != nil:
			all = append(all, orphanedContent(content, f, unseen.Has(f.LowerContent) || slices.ContainsFunc(f.Record.Holders, mayExist)))
		case f.LowerSnapshot.Name != "":
			all = append(all, orphanedSnapshot(snapshots[f.LowerSnapshot], f))
		default:
			alias := orphanedContent(content, f, true)
			alias.WayBack = advise("It is a second name for a snapshot's data: %s.", snapshot.AliasAdvice)
			all = append(all, alias)
		}
	}
	return all, nil
}

func orphanedSnapshot(lower untyped, f snapshot.Finding) Orphan {
	size, _ := resource.ParseQuantity(field(lower, "status", "restoreSize")) // It has none until it is taken.
	return Orphan{
		Kind: "VolumeSnapshot", Namespace: lower.GetNamespace(), Name: lower.GetName(), Owner: f.Owner, Size: size,
		Created: lower.GetCreationTimestamp().Time, WayBack: advise("Restore it into a claim in the lower cluster, and offer that."),
	}
}

// giveUpContent destroys a lower content's data, whatever has retained it. Its driver acts only on the annotation.
const giveUpContent = `kubectl patch volumesnapshotcontent %[1]s --type merge -p '{"spec":{"deletionPolicy":"Delete"},` +
	`"metadata":{"annotations":{"snapshot.storage.kubernetes.io/volumesnapshot-being-deleted":"yes"}}}' && ` +
	`kubectl delete volumesnapshotcontent %[1]s`

// orphanedContent says how to give up the data, unless a further upper content may need it.
func orphanedContent(content untyped, f snapshot.Finding, inUse bool) Orphan {
	bytes, _, _ := unstructured.NestedInt64(content.Object, "status", "restoreSize") // It has none until it is taken.
	o := Orphan{
		Kind: "VolumeSnapshotContent", Name: content.GetName(), Owner: f.Owner, Size: *resource.NewQuantity(bytes, resource.BinarySI),
		Created: content.GetCreationTimestamp().Time, WayBack: advise("The lower driver has not taken it yet."),
	}
	if f.Handle != "" {
		o.WayBack = advise("Create an upper VolumeSnapshotContent with the driver %s, the policy Retain and the snapshotHandle %s, "+
			"and a VolumeSnapshot that names it.", record.StandInDriver, f.Handle)
		if !inUse {
			o.WayBack.Text += " To destroy the data instead, run in the lower cluster: " + fmt.Sprintf(giveUpContent, content.GetName())
		}
	}
	return o
}
