package syncer_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// settle lets a bubble's retries and relists play out.
func settle() {
	time.Sleep(2 * time.Minute)
	synctest.Wait()
}

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	type args struct {
		upper, lower syncer.Cluster
		syncer.Options
	}
	for want, spoil := range map[string]func(*args){
		"upper.Client is nil":               func(a *args) { a.upper.Client = (*kubernetes.Clientset)(nil) },
		"lower.Client is nil":               func(a *args) { a.lower.Client = nil },
		"upper.Informers is nil":            func(a *args) { a.upper.Informers = nil },
		"lower.Informers is nil":            func(a *args) { a.lower.Informers = nil },
		"upper.InformerSet.Nodes is nil":    func(a *args) { a.upper.Informers, a.upper.InformerSet = nil, &syncer.InformerSet{} },
		"lower.InformerSet are both set":    func(a *args) { a.lower.InformerSet = &syncer.InformerSet{} },
		"the same factory":                  func(a *args) { a.lower = a.upper },
		"Options.Owner is empty":            func(a *args) { a.Owner = "" },
		`Options.Owner: "a/b"`:              func(a *args) { a.Owner = "a/b" },
		"are both empty":                    func(a *args) { a.Nodes = nil },
		"are both set":                      func(a *args) { a.NodeSelector = map[string]string{"a": "b"} },
		`Options.Nodes: ""`:                 func(a *args) { a.Nodes = []string{""} },
		"Options.NodeSelector: ":            func(a *args) { a.Nodes, a.NodeSelector = nil, map[string]string{"a b": "c"} },
		"Options.Classes is empty":          func(a *args) { a.Classes = nil },
		`Options.Classes: "Fast"`:           func(a *args) { a.Classes["a"] = "Fast" },
		`Options.AttributeClasses: ""`:      func(a *args) { a.AttributeClasses = map[string]string{"gold": ""} },
		`Options.Projection.Drivers: "a b"`: func(a *args) { a.Projection = &syncer.ProjectionOptions{Drivers: []string{"a b"}} },
		"is the stand-in":                   func(a *args) { a.Projection = &syncer.ProjectionOptions{Drivers: []string{"stand-in.tandem.internal"}} },
		"Options.DeleteOrphansAfter":        func(a *args) { a.DeleteOrphansAfter = -1 },
		"Options.MaxOrphanShare":            func(a *args) { a.MaxOrphanShare = math.NaN() },
		"Options.OrphanInterval":            func(a *args) { a.OrphanInterval = -1 },
		"Options.Patience":                  func(a *args) { a.Patience = -1 },
		"Options.Capacity.Namespace":        func(a *args) { a.Capacity = &syncer.CapacityOptions{} },
		"lower.Dynamic is nil":              func(a *args) { a.SnapshotClasses = map[string]string{"a": "b"} },
		`Options.SnapshotClasses: ""`:       func(a *args) { a.SnapshotClasses = map[string]string{"": "b"} },
		"Options.Workers":                   func(a *args) { a.Workers = -1 },
	} {
		a := args{connect(fakecluster.New(fakecluster.Options{})), connect(fakecluster.New(fakecluster.Options{})), validOptions()}
		spoil(&a)
		if _, err := syncer.New(a.upper, a.lower, a.Options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestNewStartsNothingAndRunLeavesNothing(t *testing.T) {
	upper, lower := newClusters(t)
	up, down := connect(upper), connect(lower)
	before := goleak.IgnoreCurrent()
	first, err := syncer.New(up, down, validOptions())
	must(t, err)
	goleak.VerifyNone(t, before)
	if _, err := first.PreparePod(t.Context(), podWith("db")); err == nil || errors.Is(err, syncer.ErrPermanent) {
		t.Errorf("PreparePod before Run gave %v, want a passing error", err)
	}
	// An informer opens its watch only after it has synced, and that must not be taken for a leak below.
	var watches atomic.Int32
	for _, c := range []syncer.Cluster{up, down} {
		c.Client.(*fakecluster.Client).Intercept(func(_ context.Context, request fakecluster.Request, run func() error) error {
			if request.Verb == "watch" && request.Resource != fakecluster.Events {
				defer watches.Add(1)
			}
			return run()
		})
	}
	runInformers(t, up, down)
	stop := background(t, first.Run)
	<-first.Ready()
	waitFor(func() bool { return watches.Load() == 9+2 }) // Run has one of its own on each cluster.
	stop()
	if err := first.Run(t.Context()); err == nil {
		t.Error("a second Run was accepted")
	}
	if _, err := first.PreparePod(t.Context(), podWith("db")); err == nil || !strings.Contains(err.Error(), "stopped") {
		t.Errorf("PreparePod after Run gave %v", err)
	}

	// Each handler has goroutines of its own, so this also finds a handler that is left on the running informers.
	before = goleak.IgnoreCurrent()
	second, err := syncer.New(up, down, validOptions())
	must(t, err)
	stop = background(t, second.Run)
	create(t, upper.Client("user"), newClaim("db"))
	waitFor(func() bool { return second.Stats().Bound == 1 })
	stop()
	goleak.VerifyNone(t, before)
}

func TestStaleInformersCauseNoSecondWriteAndOwnWritesNoReconcile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingImmediate)
		lower, _ := newCluster(t, driver, storagev1.VolumeBindingWaitForFirstConsumer)
		up, down := connect(upper), connect(lower)
		s, _ := serve(t, up, down, validOptions())
		user := upper.Client("user")
		label := func(value string) {
			_, err := user.CoreV1().PersistentVolumeClaims("default").Patch(t.Context(), "db", types.MergePatchType,
				[]byte(`{"metadata":{"labels":{"a":"`+value+`"}}}`), metav1.PatchOptions{})
			must(t, err)
			synctest.Wait()
		}
		synctest.Wait()
		up.Client.(*fakecluster.Client).HoldWatches(fakecluster.Volumes)
		down.Client.(*fakecluster.Client).HoldWatches()
		create(t, user, newClaim("db"))
		settle()
		if stats := s.Stats(); stats.Reconciles < 2 || stats.Writes != 4 || stats.Reads != 0 {
			t.Fatalf("with the informers held back: %+v", stats)
		}
		up.Client.(*fakecluster.Client).ReleaseWatches()
		down.Client.(*fakecluster.Client).ReleaseWatches()
		settle()

		before := s.Stats()
		label("b")
		if after := s.Stats(); after.Writes != before.Writes+1 || after.Reconciles != before.Reconciles+1 {
			t.Errorf("a label should take one write and one reconcile: %+v, then %+v", before, after)
		}
	})
}

func TestTombstonesReleaseAsDeletionsDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newClusters(t)
		up, down := connect(upper), connect(lower)
		s, _ := serve(t, up, down, validOptions())
		create(t, upper.Client("user"), newClaim("db"))
		settle()
		clients := []*fakecluster.Client{up.Client.(*fakecluster.Client), down.Client.(*fakecluster.Client)}
		for _, client := range clients {
			client.HoldWatches()
		}
		must(t, upper.Client("user").CoreV1().PersistentVolumeClaims("default").Delete(t.Context(), "db", metav1.DeleteOptions{}))
		for range 6 { // The watches deliver nothing, so all that the syncer learns comes from relists.
			settle()
			for _, client := range clients {
				client.BreakWatches()
			}
		}
		settle()
		if stats := s.Stats(); len(upper.Volumes()) != 0 || !lower.Disks()[0].Destroyed || stats.Releasing+stats.Orphans != 0 {
			t.Errorf("%d upper volumes and disk %+v are left: %+v", len(upper.Volumes()), lower.Disks()[0], stats)
		}
	})
}

func TestOnlyTheSyncerConcernedReconciles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if n := bystanderReconciles(t, 50, 3, func(func() bool) { settle() }); n != 0 {
			t.Errorf("the other syncers reconciled %d times", n)
		}
	})
}

func TestNamespaceScopedInformersServeTheirNamespaceAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newClusters(t)
		user := upper.Client("user")
		_, err := user.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, metav1.CreateOptions{})
		must(t, err)
		up, down := connect(upper, informers.WithNamespace("default")), connect(lower, informers.WithNamespace("default"))
		up.Namespace, down.Namespace = "default", "default"
		s, _ := serve(t, up, down, validOptions())
		outside, pod := newClaim("db"), podWith("db")
		outside.Namespace, pod.Namespace = "other", "other"
		create(t, user, outside)
		create(t, user, newClaim("db"))
		settle()
		if stats := s.Stats(); stats.Bound != 1 || stats.Writes != 4 {
			t.Errorf("got %+v", stats)
		}
		if _, err := s.PreparePod(t.Context(), pod); !errors.Is(err, syncer.ErrPermanent) {
			t.Errorf("a pod outside the namespace gave %v", err)
		}
	})
}

func TestInvalidNamespaceMappingIsExplained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newClusters(t)
		options, events := validOptions(), record.NewFakeRecorder(10)
		options.Recorder, options.MapNamespace = events, func(string) string { return "" }
		s, _ := serve(t, connect(upper), connect(lower), options)
		create(t, upper.Client("user"), newClaim("db"))
		settle()
		if len(events.Events) != 1 || !strings.Contains(<-events.Events, `is mapped to "", which is invalid`) || s.Stats().Writes != 0 {
			t.Errorf("want one Event and no write, got %+v", s.Stats())
		}
		for _, pod := range []*corev1.Pod{nil, podWith("db")} {
			if _, err := s.PreparePod(t.Context(), pod); !errors.Is(err, syncer.ErrPermanent) {
				t.Errorf("got %v, want a permanent error", err)
			}
		}
	})
}

func TestChangeThatIsAcceptedAndDroppedIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newClusters(t)
		options, events, down := validOptions(), record.NewFakeRecorder(10), connect(lower)
		options.Recorder = events
		s, _ := serve(t, connect(upper), down, options)
		user := upper.Client("user")
		create(t, user, newClaim("db"))
		settle()
		// Stands for a webhook that puts the annotations back as they were.
		down.Client.(*fakecluster.Client).Intercept(func(_ context.Context, request fakecluster.Request, run func() error) error {
			if request.Verb == "patch" {
				copy(request.Patch, "{}"+strings.Repeat(" ", len(request.Patch)))
			}
			return run()
		})
		_, err := user.CoreV1().PersistentVolumeClaims("default").Patch(t.Context(), "db", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
		must(t, err)
		settle()
		if writes := s.Stats().Writes; writes != 5 || len(events.Events) != 1 || !strings.Contains(<-events.Events, "accepts the change and then drops it") {
			t.Errorf("got %d writes, want 5 and one Event", writes)
		}
	})
}

func TestCopiesOfOurObjectsAreNotOurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newClusters(t)
		options := validOptions()
		options.DeleteOrphansAfter, options.MaxOrphanShare = time.Second, 1
		s, _ := serve(t, connect(upper), connect(lower), options)
		create(t, upper.Client("user"), newClaim("db"))
		settle()

		original, claim := lower.Claim("default", "db"), newClaim("copy")
		claim.Labels, claim.Annotations = original.Labels, map[string]string{}
		for _, key := range []string{"tandem.internal/record", "tandem.internal/upper-volume"} {
			claim.Annotations[key] = original.Annotations[key]
		}
		create(t, lower.Client("admin"), claim)
		volume := upper.Volumes()[0].DeepCopy()
		volume.ObjectMeta = metav1.ObjectMeta{Name: "copy", Labels: volume.Labels, Annotations: volume.Annotations}
		_, err := upper.Client("admin").CoreV1().PersistentVolumes().Create(t.Context(), volume, metav1.CreateOptions{})
		must(t, err)
		settle()
		if stats := s.Stats(); stats.Writes != 4 || stats.Orphans != 0 {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestTransformDropsOnlyWhatIsNeverRead(t *testing.T) {
	meta := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl"}},
			Annotations:   map[string]string{corev1.LastAppliedConfigAnnotation: "{}", "kept": "x"},
		}
	}
	node, pod := &corev1.Node{ObjectMeta: meta(), Status: corev1.NodeStatus{Images: make([]corev1.ContainerImage, 1)}}, &corev1.Pod{ObjectMeta: meta()}
	for _, obj := range []metav1.Object{
		&corev1.PersistentVolumeClaim{ObjectMeta: meta()}, &corev1.PersistentVolume{ObjectMeta: meta()},
		&corev1.Namespace{ObjectMeta: meta()}, &storagev1.StorageClass{ObjectMeta: meta()}, node, pod,
	} {
		got, err := syncer.Transform(obj)
		must(t, err)
		slim := got.(metav1.Object)
		if dropped := len(slim.GetManagedFields()) == 0 && len(slim.GetAnnotations()) == 1; dropped == (obj == pod) || slim.GetAnnotations()["kept"] != "x" {
			t.Errorf("%T became %+v", obj, got)
		}
	}
	if node.Status.Images != nil {
		t.Error("the node's status was kept")
	}
}

func TestPatchKeepsWhatATransformHid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingWaitForFirstConsumer)
		lower, _ := newCluster(t, driver, storagev1.VolumeBindingImmediate)
		upper.Pause(fakecluster.Binder)
		create(t, lower.Client("stranger"), newClaim("db"))
		serve(t, connect(upper, informers.WithTransform(syncer.Transform)), connect(lower), validOptions())
		claim := newClaim("db")
		claim.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}", "volume.kubernetes.io/selected-node": "virtual"}
		create(t, upper.Client("user"), claim)
		settle()
		if got := upper.Claim("default", "db").Annotations; len(got) != 1 || got[corev1.LastAppliedConfigAnnotation] != "{}" {
			t.Errorf("after handing the claim back, its annotations are %v", got)
		}
	})
}

func TestHostCanGiveOneInformerForEachKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newClusters(t)
		up, down := connect(upper), connect(lower)
		byKind := func(c syncer.Cluster) syncer.Cluster {
			core := c.Informers.Core().V1()
			return syncer.Cluster{Client: c.Client, InformerSet: &syncer.InformerSet{
				Claims: core.PersistentVolumeClaims().Informer(), Volumes: core.PersistentVolumes().Informer(),
				StorageClasses: c.Informers.Storage().V1().StorageClasses().Informer(),
				Namespaces:     core.Namespaces().Informer(), Nodes: core.Nodes().Informer(),
			}}
		}
		s, err := syncer.New(byKind(up), byKind(down), validOptions())
		must(t, err)
		runInformers(t, up, down)
		background(t, s.Run)
		create(t, upper.Client("user"), newClaim("db"))
		settle()
		if stats := s.Stats(); stats.Bound != 1 {
			t.Errorf("got %+v", stats)
		}
	})
}
