package snapshot

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// fixture is one test's share of the clusters. Its id names the namespace, the classes, the virtual node and the owner.
type fixture struct {
	*testing.T
	id       string
	up, down side
	options  syncer.Options
}

// classes describes a cluster's storage class and snapshot class. The zero value binds at once, and deletes.
type classes struct {
	waits, retains, holdsSnapshots bool
}

func setUp(t *testing.T, above, below classes) *fixture {
	t.Parallel()
	id := upper.Namespace(t)
	f := &fixture{T: t, id: id, up: side{t, upper, id}, down: side{t, lower, id}.withNamespace(id)}
	f.up.addClasses(id, syncer.StandInDriver, above)
	f.down.addClasses(id, harness.Driver, below)
	must(t, upper.AddNode(t.Context(), id, nil))
	f.options = syncer.Options{Owner: id, Nodes: []string{id}, Classes: map[string]string{id: id}, SnapshotClasses: map[string]string{id: id}}
	return f
}

// onThird gives the test its namespace and classes in the third cluster.
func (f *fixture) onThird(driver string) side {
	s := side{f.T, third, f.id}.withNamespace(f.id)
	s.addClasses(f.id, driver, classes{})
	return s
}

// secondOptions are for a syncer that serves the same classes behind another node of a cluster.
func (f *fixture) secondOptions(above *site) syncer.Options {
	options := f.options
	options.Owner, options.Nodes = f.id+"-b", []string{f.id + "-b"}
	must(f, above.AddNode(f.Context(), options.Owner, nil))
	return options
}

func (s side) addClasses(name, driver string, c classes) {
	s.t.Helper()
	s.addStorageClass(name, driver, c.waits)
	policy, parameters := "Delete", ""
	if c.retains {
		policy = "Retain"
	}
	if c.holdsSnapshots {
		parameters = fmt.Sprintf("%q:%q", harness.ParamHold, harness.HoldSnapshotting)
	}
	s.create(snapshotClasses, name, `"driver":%q,"deletionPolicy":%q,"parameters":{%s}`, driver, policy, parameters)
}

func (s side) addStorageClass(name, driver string, waits bool) {
	s.t.Helper()
	mode := storagev1.VolumeBindingImmediate
	if waits {
		mode = storagev1.VolumeBindingWaitForFirstConsumer
	}
	s.create(storageClasses, name, `"provisioner":%q,"volumeBindingMode":%q`, driver, mode)
}

// running is a syncer at work, with its requests.
type running struct {
	*syncer.Syncer
	t        *testing.T
	recorder harness.Recorder
	stop     func()
}

func (f *fixture) start() *running { return f.startWith(upper.syncer, lower.syncer, f.options) }

func (f *fixture) startWith(above, below *rest.Config, options syncer.Options) *running {
	f.Helper()
	r := &running{t: f.T}
	var err error
	r.Syncer, r.stop, err = launch(f.T, r.recorder.Wrap(above), r.recorder.Wrap(below), options)
	must(f, err)
	f.Cleanup(func() {
		if r.stop(); f.Failed() {
			f.Logf("%+v%s", r.Stats(), r.recorder.Requests().Where(func(r harness.Request) bool { return r.Verb != "list" && r.Verb != "watch" }))
		}
	})
	select {
	case <-r.Ready():
	case <-time.After(harness.Patience):
		f.Fatal("the syncer did not become ready")
	}
	return r
}

// launch uses no resync, which would hide a change that wakes nothing.
func launch(t *testing.T, above, below *rest.Config, options syncer.Options) (s *syncer.Syncer, stop func(), err error) {
	connect := func(config *rest.Config) syncer.Cluster {
		client := kubernetes.NewForConfigOrDie(config)
		factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(syncer.Transform))
		return syncer.Cluster{Client: client, Informers: factory, Dynamic: dynamic.NewForConfigOrDie(config)}
	}
	up, down := connect(above), connect(below)
	if s, err = syncer.New(up, down, options); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	up.Informers.Start(ctx.Done())
	down.Informers.Start(ctx.Done())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	return s, sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	}), nil
}

func (r *running) awaitStats(want syncer.SnapshotStats) {
	r.t.Helper()
	await(r.t, fmt.Sprintf("the counts %+v", want), func() (syncer.SnapshotStats, error) { return r.Stats().Snapshots, nil },
		func(got syncer.SnapshotStats) bool { return got == want })
}

// snapshotWrites are the writes to snapshots and their contents, accepted or not.
func (r *running) snapshotWrites() harness.Requests {
	return r.recorder.Requests().Writes().Where(func(r harness.Request) bool { return strings.Contains(r.Resource, "snapshot") })
}

// taken is a ready snapshot of a claim whose file said "before" then, and says "after" now.
type taken struct {
	t *testing.T
	// content is the upper one, and dir has the data in the storage system.
	content object
	dir     string
}

// take makes the claim db and its snapshot monday.
func (f *fixture) take() taken {
	f.Helper()
	f.up.addClaim("db")
	return f.takeOf("db", "monday")
}

// takeWaiting is take for a lower class that waits for a pod.
func (f *fixture) takeWaiting() taken {
	f.Helper()
	f.up.addClaim("db")
	f.down.consume("db")
	return f.takeOf("db", "monday")
}

func (f *fixture) takeOf(claim, snapshot string) taken {
	f.Helper()
	f.up.awaitBound(claim)
	f.down.write(claim, "before")
	f.up.addSnapshot(snapshot, claim)
	content := f.up.contentOf(f.up.awaitReady(snapshot))
	f.down.write(claim, "after")
	result := taken{t: f.T, content: content}
	if content.text("spec.driver") == syncer.StandInDriver {
		content = f.down.get(contents, result.lowerContent())
	}
	result.dir = f.down.storage.Driver.Dir(content.text("status.snapshotHandle"))
	result.assertIntact()
	return result
}

func (s taken) handle() string       { return s.content.text("status.snapshotHandle") }
func (s taken) lowerContent() string { return strings.Split(s.handle(), "/")[1] }

func (s taken) assertIntact() {
	s.t.Helper()
	if got, err := os.ReadFile(s.dir + "/data"); string(got) != "before" {
		s.t.Fatalf("the snapshot holds %q: %v", got, err)
	}
}

func (s taken) destroyed() bool {
	_, err := os.Stat(s.dir)
	return os.IsNotExist(err)
}

// letTimePass takes another claim and its snapshot through their whole lives, which is longer than any one release.
func (f *fixture) letTimePass() {
	f.Helper()
	f.up.addClaim("other")
	f.down.consume("other")
	tuesday, file := f.takeOf("other", "tuesday"), f.down.fileOf("other")
	f.up.remove(snapshots, "tuesday")
	tuesday.awaitDestroyed()
	f.up.remove(claims, "other")
	awaitGone(f.T, file)
}

func (s taken) awaitDestroyed() {
	s.t.Helper()
	awaitGone(s.t, s.dir)
}

func awaitGone(t testing.TB, path string) {
	t.Helper()
	await(t, path+" to be destroyed", func() (bool, error) {
		_, err := os.Stat(path)
		return os.IsNotExist(err), nil
	}, func(gone bool) bool { return gone })
}

// assertRestores makes a claim from a snapshot upstairs, and reads its disk below.
func (s side) assertRestores(snapshot, claim string, below side) {
	s.t.Helper()
	s.addClaim(claim, from(snapshot))
	s.awaitBound(claim)
	below.assertHolds(claim, "before")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func await[T any](t testing.TB, what string, get func() (T, error), holds func(T) bool) (last T) {
	t.Helper()
	harness.Eventually(t, what, func() (err error) {
		if last, err = get(); err == nil && !holds(last) {
			return fmt.Errorf("it is %.2500s", fmt.Sprintf("%+v", last))
		}
		return err
	})
	return last
}
