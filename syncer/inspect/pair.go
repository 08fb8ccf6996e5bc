package inspect

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/migrate"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// pair is a listing of both clusters, or of the upper one alone. It is to the syncer's loop what the informers are.
type pair struct {
	upper, lower survey
	records      *record.Reader
	// filed has the objects under each key that leads to them.
	filed map[loop.Key][]loop.Object
}

// surveyPair reads the lower cluster first, or a claim that is made in between would look like an orphan.
func surveyPair(ctx context.Context, upper, lower syncer.Cluster, upperNamespace string) (*pair, error) {
	below, err := surveyAll(ctx, Lower, lower, "")
	if err != nil {
		return nil, err
	}
	above, err := surveyAll(ctx, Upper, upper, upperNamespace)
	return newPair(above, below), err
}

func surveyUpper(ctx context.Context, upper syncer.Cluster, namespace string) (*pair, error) {
	above, err := surveyStorage(ctx, Upper, upper, namespace)
	return newPair(above, survey{}), err
}

// Find makes the listings a loop.Cache.
func (p *pair) Find(key loop.Key) []loop.Object { return p.filed[key] }

// Observed is Find for one object, since inspect writes nothing.
func (p *pair) Observed(key loop.Key) loop.Object { return cmp.Or(p.filed[key]...) }

func file[T loop.Object](p *pair, kind plan.Objects, all objects[T], topics func(T) []string) {
	for _, obj := range all.sorted() {
		for _, key := range loop.KeysOf(kind, obj, append(topics(obj), loop.All)) {
			p.filed[key] = append(p.filed[key], obj)
		}
	}
}

func newPair(upper, lower survey) *pair {
	p := &pair{upper: upper, lower: lower, records: record.NewReader(), filed: map[loop.Key][]loop.Object{}}
	noTopics := func(*storagev1.StorageClass) []string { return nil }
	file(p, plan.TheUpperClaim, upper.claims, gather.ClaimTopics)
	file(p, plan.TheLowerClaim, lower.claims, gather.ClaimTopics)
	file(p, plan.TheUpperVolume, upper.volumes, gather.VolumeTopics(p.records))
	file(p, plan.TheLowerVolume, lower.volumes, gather.VolumeTopics(p.records))
	file(p, plan.TheUpperClass, upper.classes, noTopics)
	file(p, plan.TheLowerClass, lower.classes, noTopics)
	return p
}

// unknownNodes takes any node for the owner's: which are is not stored.
type unknownNodes struct{}

func (unknownNodes) Has(string) bool                                { return true }
func (unknownNodes) Exists(string) bool                             { return true }
func (unknownNodes) Registered() []*corev1.Node                     { return nil }
func (unknownNodes) Requirements() []corev1.NodeSelectorRequirement { return nil }

// gatherer makes up the owner's options, which are unknown. So the plan's steps and Events mean nothing here.
func (p *pair) gatherer(owner string) *gather.Gatherer {
	return &gather.Gatherer{Records: p.records, Nodes: unknownNodes{}, Settings: &plan.Settings{
		Owner: owner, CopyKey: syncer.DefaultCopyKey,
		ServeNamespace: func(string) bool { return true }, MapNamespace: func(upper string) string { return upper },
	}}
}

// world runs the syncer's own loop, as after a restart, up to its first write. The listings answer its live reads.
func (p *pair) world(owner, name string) (w *plan.World) {
	g := p.gatherer(owner)
	decide := func(r *loop.Reader) plan.Decision {
		w = &plan.World{Name: name, UpperCluster: p.upper.id, LowerCluster: p.lower.id}
		g.World(r, w)
		return g.Next(r, w)
	}
	var l loop.Loop
	for r := l.Next(p, time.Now(), decide); r.Read; r = l.Next(p, time.Now(), decide) {
		l.Read(r.Key, p.filed[r.Key])
	}
	return w
}

// swapped returns what shows that the clusters have changed places, or "". Two syncers may serve in opposite
// directions, so without an owner it asks that nothing points the given way.
func (p *pair) swapped(owner string) string {
	if owner == "" && migrate.SignOfService(p.records, "", p.upper.inventory(), p.lower.inventory()) != "" {
		return ""
	}
	return migrate.SignOfService(p.records, owner, p.lower.inventory(), p.upper.inventory())
}

func projected(w *plan.World) bool { return w.Lower != nil && plan.PhaseOf(w) == plan.Projection }
