package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

type (
	pvc   = corev1.PersistentVolumeClaim
	pv    = corev1.PersistentVolume
	class = storagev1.StorageClass
)

// fixture is one test's share of the clusters. Its id names the namespace, the class, the virtual node and the owner.
type fixture struct {
	*testing.T
	id       string
	up, down side
	options  syncer.Options
	// resync is the informers' period. Zero shows what a resync would hide: a change that wakes nothing.
	resync time.Duration
}

type classes struct{ upper, lower func(*class) }

func waits(c *class)   { c.VolumeBindingMode = ptr.To(storagev1.VolumeBindingWaitForFirstConsumer) }
func retains(c *class) { c.ReclaimPolicy = ptr.To(corev1.PersistentVolumeReclaimRetain) }

func param(key, value string) func(*class) {
	return func(c *class) { c.Parameters = map[string]string{key: value} }
}

// setUp makes a test that runs beside the others.
func setUp(t *testing.T, c classes) *fixture {
	t.Parallel()
	return setUpAlone(t, c)
}

func setUpAlone(t *testing.T, c classes) *fixture {
	id := upper.Namespace(t)
	f := &fixture{T: t, id: id, up: side{t, upper, id}, resync: time.Second}
	t.Cleanup(f.up.sweep)
	f.down = f.on(lower)
	f.up.addClass(id, syncer.Provisioner, c.upper)
	f.down.addClass(id, harness.Driver, c.lower)
	f.must(upper.AddNode(t.Context(), id, nil))
	f.options = syncer.Options{Owner: id, Nodes: []string{id}, Classes: map[string]string{id: id}}
	return f
}

// on gives the test its namespace in another cluster.
func (f *fixture) on(s *site) side {
	_, err := s.Client.CoreV1().Namespaces().Create(f.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.id}}, metav1.CreateOptions{})
	f.must(err)
	f.Cleanup(side{f.T, s, f.id}.sweep)
	return side{f.T, s, f.id}
}

// second returns the options of a syncer that serves the same upper class from the third cluster.
func (f *fixture) second() (side, syncer.Options) {
	below := f.on(third)
	below.addClass(f.id, harness.Driver, nil)
	options := f.options
	options.Owner, options.Nodes = f.id+"-b", []string{f.id + "-b"}
	f.must(upper.AddNode(f.Context(), options.Nodes[0], nil))
	return below, options
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// running is a syncer at work, with its requests.
type running struct {
	*syncer.Syncer
	t            *testing.T
	above, below harness.Recorder
	stop         func()
	// mayGiveUp is set if Run is allowed to ask for a fresh start.
	mayGiveUp bool
}

func (f *fixture) start() *running { return f.startWith(upper.syncer, lower.syncer, f.options) }

func (f *fixture) startWith(above, below *rest.Config, options syncer.Options) *running {
	f.Helper()
	r := &running{t: f.T}
	up := f.connect(r.above.Wrap(above))
	r.launch(f, up, f.connect(r.below.Wrap(below)), options, up.Informers)
	r.awaitReady()
	return r
}

func (f *fixture) connect(config *rest.Config) syncer.Cluster {
	client, err := kubernetes.NewForConfig(config)
	f.must(err)
	return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactoryWithOptions(client, f.resync, informers.WithTransform(syncer.Transform))}
}

// launch runs a syncer and its lower informers until stop, and with them any further factories.
func (r *running) launch(f *fixture, up, down syncer.Cluster, options syncer.Options, factories ...informers.SharedInformerFactory) {
	var err error
	r.Syncer, err = syncer.New(up, down, options)
	f.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	for _, factory := range append(factories, down.Informers) {
		factory.Start(ctx.Done())
	}
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil && (!r.mayGiveUp || !errors.Is(err, syncer.ErrStartAfresh)) {
			f.Errorf("Run: %v", err)
		}
	})
	f.Cleanup(func() {
		if r.stop(); f.Failed() {
			f.Logf("%+v\nabove:\n%s\nbelow:\n%s", r.Stats(), r.above.Requests().Where(notInformer), r.below.Requests().Where(notInformer))
		}
	})
}

func notInformer(r harness.Request) bool { return r.Verb != "list" && r.Verb != "watch" }

func (r *running) awaitReady() {
	r.t.Helper()
	select {
	case <-r.Ready():
	case <-time.After(harness.Patience):
		r.t.Fatal("the syncer did not become ready")
	}
}

func (r *running) requests() harness.Requests {
	return append(r.above.Requests(), r.below.Requests()...)
}

func (r *running) await(what string, holds func(syncer.Stats) bool) {
	r.t.Helper()
	harness.Eventually(r.t, what, func() error {
		if stats := r.Stats(); !holds(stats) {
			return fmt.Errorf("%+v", stats)
		}
		return nil
	})
}

func (r *running) awaitBound(n int) {
	r.t.Helper()
	r.await(fmt.Sprintf("%d bound claims", n), func(s syncer.Stats) bool { return s.Bound+s.BoundWithoutDisk == n && s.Pending+s.Releasing+s.Lost == 0 })
}

// awaitResyncs waits until the informers' resyncs have had the volumes looked at again, several times.
func (r *running) awaitResyncs() {
	r.t.Helper()
	for range 3 {
		before, began := r.Stats().Reconciles, time.Now()
		r.await("a resync", func(s syncer.Stats) bool { return s.Reconciles > before && time.Since(began) > 300*time.Millisecond })
	}
}

// assertQuiet fails if resyncs cause a request.
func (r *running) assertQuiet() {
	r.t.Helper()
	r.awaitResyncs()
	before := r.Stats()
	r.awaitResyncs()
	if after := r.Stats(); after.Reads+after.Writes != before.Reads+before.Writes {
		r.t.Errorf("requests go on: %+v, then %+v", before, after)
	}
}

// awaitQuiet is assertQuiet for a syncer that may still be migrating.
func (r *running) awaitQuiet() {
	r.t.Helper()
	harness.Eventually(r.t, "requests to end", func() error {
		before := r.Stats()
		r.awaitResyncs()
		if after := r.Stats(); after.Reads+after.Writes != before.Reads+before.Writes {
			return fmt.Errorf("they go on: %+v, then %+v", before, after)
		}
		return nil
	})
}

// provision makes a bound claim whose disk holds a file, and returns the upper volume's name and that file.
func (f *fixture) provision(name string, edits ...func(*pvc)) (volume string, data file) {
	f.Helper()
	f.up.addClaim(name, edits...)
	volume = f.up.awaitBound(name).Spec.VolumeName
	f.down.awaitHolder(name)
	return volume, f.down.write(name)
}

// preparePod retries passing errors, as a provider does.
func (r *running) preparePod(pod *corev1.Pod) (prepared *corev1.Pod) {
	r.t.Helper()
	harness.Eventually(r.t, "the pod to be prepared", func() (err error) {
		prepared, err = r.PreparePod(r.t.Context(), pod)
		return err
	})
	return prepared
}
