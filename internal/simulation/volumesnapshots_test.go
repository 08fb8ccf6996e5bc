package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

type (
	volumeSnapshot = fakecluster.VolumeSnapshot
	content        = fakecluster.Content
)

const keyFormerPolicy = keyPrefix + "former-policy"

var snapshotNames = []string{"monday", "tuesday"}

// addSnapshotClasses gives the upper cluster a class for each policy, and maps both in each site.
func (s *sim) addSnapshotClasses() {
	add := func(c *cluster, name, driver string, policy corev1.PersistentVolumeReclaimPolicy) {
		s.create(c, fakecluster.SnapshotClasses, &fakecluster.SnapshotClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Driver: driver, Policy: policy})
	}
	add(s.tops[0], "discard", syncer.StandInDriver, discard)
	add(s.tops[0], "retain", syncer.StandInDriver, retain)
	for _, site := range s.sites {
		add(site.lower, "below", driver, oneOf(s, discard, discard, discard, retain))
		site.options.SnapshotClasses = map[string]string{"discard": "below", "retain": "below"}
	}
}

// prepareSnapshots starts a seed with snapshots of disks in use, which chance alone would take most of the seed to reach.
func (s *sim) prepareSnapshots() {
	s.calm = true
	defer func() { s.calm = false }()
	s.createClaim(s.tops[0], "shared")
	s.createClaim(s.tops[0], "shared")
	for _, next := range []func(){
		func() { s.eachClaim(func(top *cluster, claim *pvc) { s.schedulePod(top, claim); s.endStep() }) },
		s.runPods,
		func() { s.eachClaim(s.takeSnapshot) },
	} {
		s.drain()
		next()
	}
	s.drain()
}

func (s *sim) snapshotActions() []action {
	top := func() *cluster { return s.tops[0] }
	onSnapshot := func(f func(*volumeSnapshot)) func() {
		return func() { withOne(s, top().VolumeSnapshots(), nil, f) }
	}
	onContent := func(f func(*content)) func() {
		return func() { withOne(s, top().Contents(), nil, f) }
	}
	below := func(f func(*site)) func() { return func() { f(oneOf(s, s.sites...)) } }
	return []action{
		{20, s.onClaim(s.served, s.takeSnapshot)},
		{10, onSnapshot(func(from *volumeSnapshot) {
			s.restoreSnapshot(from, oneOf(s, "restored", "restored-too"), oneOf(s, "shared", "placed"), "100Gi")
		})},
		{12, onSnapshot(func(gone *volumeSnapshot) { s.remove(top(), fakecluster.Snapshots, gone) })},
		{8, onContent(func(gone *content) { s.remove(top(), fakecluster.Contents, gone) })},
		{4, onContent(func(c *content) { s.flipContent(top(), c) })},
		{6, func() { withOne(s, top().Contents(), asksToDestroy, s.rescueContent) }},
		{1, onContent(s.forceOutContent)},
		{2, onSnapshot(s.forceOutSnapshot)},
		{10, func() { withOne(s, slices.Sorted(maps.Keys(s.shots)), nil, s.bringBack) }},
		{2, below(s.deleteLowerSnapshot)},
		{1, below(s.takeLowerSnapshotAgain)},
		{1, below(s.keepLowerContent)},
		{3, below(s.writeStaleAnnotations)},
	}
}

func (c *cluster) resource(name, namespace string) dynamic.ResourceInterface {
	return c.client.Dynamic().Resource(fakecluster.SnapshotAPI.WithResource(name)).Namespace(namespace)
}

func (s *sim) create(c *cluster, resource string, obj fakecluster.Object) {
	_, err := c.resource(resource, obj.GetNamespace()).Create(s.ctx, fakecluster.Unstructured(obj), metav1.CreateOptions{})
	s.must(err)
}

func (s *sim) remove(c *cluster, resource string, obj fakecluster.Object) {
	s.must(c.resource(resource, obj.GetNamespace()).Delete(s.ctx, obj.GetName(), metav1.DeleteOptions{}))
}

func (s *sim) editContent(c *cluster, old *content, change func(*content)) {
	changed := old.DeepCopyObject().(*content)
	change(changed)
	_, err := c.resource(fakecluster.Contents, "").Update(s.ctx, fakecluster.Unstructured(changed), metav1.UpdateOptions{})
	s.must(err)
}

func (s *sim) takeSnapshot(top *cluster, claim *pvc) {
	taken := &volumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: oneOf(s, snapshotNames...)}}
	taken.Spec.Source.Claim, taken.Spec.Class = claim.Name, oneOf(s, "discard", "discard", "discard", "retain")
	if top.VolumeSnapshot(taken.Namespace, taken.Name) == nil {
		s.create(top, fakecluster.Snapshots, taken)
	}
}

func (s *sim) restoreSnapshot(from *volumeSnapshot, name, class, size string) {
	claim := newClaim(from.Namespace, name, class)
	claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse(size)
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: &fakecluster.SnapshotAPI.Group, Kind: "VolumeSnapshot", Name: from.Name}
	s.submit(s.tops[0], claim)
}

func (s *sim) flipContent(c *cluster, old *content) {
	s.editContent(c, old, func(changed *content) {
		if changed.Spec.Policy = retain; old.Spec.Policy == retain {
			changed.Spec.Policy = discard
		}
	})
}

// rescueContent is a user who has deleted a snapshot, and hopes that it is not too late. The syncers hear of it late.
func (s *sim) rescueContent(doomed *content) {
	for _, r := range s.replicas {
		if r.process != nil {
			r.process.upper.contents.heldUntil = s.later()
		}
	}
	s.flipContent(s.tops[0], doomed)
}

// forceOutSnapshot leaves a content that no driver would destroy, since nothing says that its snapshot was deleted.
func (s *sim) forceOutSnapshot(gone *volumeSnapshot) {
	top := s.tops[0]
	_, err := top.resource(fakecluster.Snapshots, gone.Namespace).Patch(s.ctx, gone.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	if s.must(err); !terminating(gone) {
		s.remove(top, fakecluster.Snapshots, gone)
	}
}

func (s *sim) forceOutContent(gone *content) {
	top := s.tops[0]
	s.editContent(top, gone, func(c *content) { c.Finalizers = nil })
	if top.Content(gone.Name) != nil {
		s.remove(top, fakecluster.Contents, gone)
	}
}

// bringBack creates a content with a handle. Without a snapshot, that is how a backup tool has one deleted.
func (s *sim) bringBack(handle string) {
	top, back := s.tops[0], &content{ObjectMeta: metav1.ObjectMeta{Name: oneOf(s, "back", "back-too", fmt.Sprint("back-", s.step))}}
	user := &volumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: oneOf(s, namespaces...), Name: oneOf(s, "monday", "wednesday")}}
	if top.Content(back.Name) != nil || top.VolumeSnapshot(user.Namespace, user.Name) != nil {
		return
	}
	back.Spec.Driver, back.Spec.Policy, back.Spec.Source.Snapshot = syncer.StandInDriver, oneOf(s, discard, retain), handle
	back.Spec.Ref, user.Spec.Source.Content = corev1.ObjectReference{Namespace: user.Namespace, Name: user.Name}, back.Name
	s.create(top, fakecluster.Contents, back)
	if s.chance(0.7) {
		s.create(top, fakecluster.Snapshots, user)
	}
}

func (s *sim) deleteLowerSnapshot(site *site) {
	withOne(s, site.lower.VolumeSnapshots(), nil, func(gone *volumeSnapshot) {
		s.spoilt[site.lower.name+"/"+gone.Name] = true
		s.remove(site.lower, fakecluster.Snapshots, gone)
	})
}

// takeLowerSnapshotAgain creates a lower snapshot again from its manifest, while no syncer runs and no claim names it.
func (s *sim) takeLowerSnapshotAgain(site *site) {
	in := site.lower
	withOne(s, in.VolumeSnapshots(), func(old *volumeSnapshot) bool {
		return old.Spec.Source.Claim != "" && !slices.ContainsFunc(in.Claims(), func(c *pvc) bool { return fakecluster.RestoredFrom(c) == old.Name })
	}, func(old *volumeSnapshot) {
		for _, r := range site.replicas {
			s.crash(r)
		}
		s.spoilt[in.name+"/"+old.Name] = true
		s.remove(in, fakecluster.Snapshots, old)
		if s.hurry(in); in.VolumeSnapshot(old.Namespace, old.Name) == nil {
			s.count("lower snapshot taken again")
			s.create(in, fakecluster.Snapshots, &volumeSnapshot{
				ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: old.Name, Labels: old.Labels, Annotations: old.Annotations}, Spec: old.Spec,
			})
		}
	})
}

// keepLowerContent is a lower administrator who makes the syncer's Retain their own.
func (s *sim) keepLowerContent(site *site) {
	withOne(s, site.lower.Contents(), func(c *content) bool { return c.Labels[keyFormerPolicy] != "" && c.Spec.Policy == retain }, func(c *content) {
		s.keptBelow[c.Status.Handle] = true
		s.editContent(site.lower, c, func(c *content) { delete(c.Labels, keyFormerPolicy) })
	})
}

// writeStaleAnnotations is a stock program whose cache lacks the syncer's last change to a lower content.
func (s *sim) writeStaleAnnotations(site *site) {
	withOne(s, site.lower.Contents(), func(c *content) bool { return s.earlier[c.UID] != nil }, func(c *content) {
		s.count("holders overwritten")
		stale := maps.Clone(s.earlier[c.UID].Annotations)
		s.editContent(site.lower, c, func(changed *content) {
			if changed.Annotations = stale; metav1.HasAnnotation(c.ObjectMeta, fakecluster.AnnBeingDeleted) {
				metav1.SetMetaDataAnnotation(&changed.ObjectMeta, fakecluster.AnnBeingDeleted, "yes")
			}
		})
		delete(s.earlier, c.UID)
	})
}

// streamingDynamic is a client whose watches are a link's streams.
type streamingDynamic struct {
	*fakecluster.Client
	link *link
}

type streamingResource struct {
	dynamic.ResourceInterface
	all    dynamic.NamespaceableResourceInterface
	stream *stream
}

func (d streamingDynamic) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	all := d.Dynamic().Resource(resource)
	return streamingResource{all, all, d.link.stream(resource.Resource)}
}

func (r streamingResource) Namespace(name string) dynamic.ResourceInterface {
	return streamingResource{r.all.Namespace(name), r.all, r.stream}
}

func (r streamingResource) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return r.stream.hold(r.ResourceInterface.Watch(ctx, options))
}
