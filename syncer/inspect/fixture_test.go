package inspect_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
)

const (
	owner  = "edge-1"
	driver = "disks.example.com"
	retain = `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`
)

// site is an in-memory cluster. Its Cluster fails the test on any write.
type site struct {
	syncer.Cluster
	t     *testing.T
	fake  *fakecluster.Cluster
	admin *fakecluster.Client
}

type fixture struct {
	*testing.T
	upper, lower site
	running      *syncer.Syncer
	stop         func()
}

// withSyncer runs a test in a bubble. The class "disks" binds at once on both sides, and "late" waits below.
func withSyncer(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, upper: newSite(t), lower: newSite(t)}
		f.upper.addClass("disks", syncer.StandInDriver, storagev1.VolumeBindingImmediate)
		f.upper.addClass("late", syncer.StandInDriver, storagev1.VolumeBindingImmediate)
		f.lower.addClass("disks", driver, storagev1.VolumeBindingImmediate)
		f.lower.addClass("late", driver, storagev1.VolumeBindingWaitForFirstConsumer)
		f.start()
		test(f)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T) site {
	fake := fakecluster.New(fakecluster.Options{Provisioners: []string{driver}})
	var running sync.WaitGroup
	running.Go(func() { _ = fake.Run(t.Context()) })
	t.Cleanup(running.Wait)
	reader := fake.Client("inspect")
	reader.Intercept(func(_ context.Context, request fakecluster.Request, run func() error) error {
		if request.IsWrite() {
			t.Errorf("inspect wrote: %s %s", request.Verb, request.Resource)
		}
		return run()
	})
	return site{syncer.Cluster{Client: reader}, t, fake, fake.Client("admin")}
}

// settle lets the bubble's time pass, until everybody has done what they are going to.
func settle() {
	time.Sleep(2 * time.Minute)
	synctest.Wait()
}

func (f *fixture) start() {
	connect := func(s site) syncer.Cluster {
		client := s.fake.Client("syncer")
		return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactory(client, 0)}
	}
	upper, lower := connect(f.upper), connect(f.lower)
	s, err := syncer.New(upper, lower, syncer.Options{Owner: owner, Nodes: []string{"virtual"}, Classes: map[string]string{"disks": "disks", "late": "late"}})
	must(f.T, err)
	ctx, cancel := context.WithCancel(f.Context())
	upper.Informers.Start(ctx.Done())
	lower.Informers.Start(ctx.Done())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	f.running, f.stop = s, sync.OnceFunc(func() {
		cancel()
		must(f.T, <-done)
		upper.Informers.Shutdown()
		lower.Informers.Shutdown()
	})
	f.Cleanup(f.stop)
	settle()
}

func (s site) addClass(name, provisioner string, mode storagev1.VolumeBindingMode) {
	_, err := s.admin.StorageV1().StorageClasses().Create(s.t.Context(),
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: &mode}, metav1.CreateOptions{})
	must(s.t, err)
}

func (s site) addClaim(name, class string) {
	s.create(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	})
}

func (s site) create(claim *corev1.PersistentVolumeClaim) {
	s.t.Helper()
	_, err := s.admin.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(s.t.Context(), claim, metav1.CreateOptions{})
	must(s.t, err)
	settle()
}

func (s site) claim(name string) *corev1.PersistentVolumeClaim {
	s.t.Helper()
	claim, err := s.admin.CoreV1().PersistentVolumeClaims("default").Get(s.t.Context(), name, metav1.GetOptions{})
	must(s.t, err)
	return claim
}

func (s site) patchClaim(name, patch string) {
	s.t.Helper()
	_, err := s.admin.CoreV1().PersistentVolumeClaims("default").Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(s.t, err)
	settle()
}

func (s site) patchVolume(name string, kind types.PatchType, patch string) {
	s.t.Helper()
	_, err := s.admin.CoreV1().PersistentVolumes().Patch(s.t.Context(), name, kind, []byte(patch), metav1.PatchOptions{})
	must(s.t, err)
	settle()
}

func (s site) deleteClaim(name string) {
	s.t.Helper()
	must(s.t, s.admin.CoreV1().PersistentVolumeClaims("default").Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	settle()
}

func (s site) forceOutVolume(name string) {
	s.t.Helper()
	must(s.t, s.admin.CoreV1().PersistentVolumes().Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	s.patchVolume(name, types.MergePatchType, `{"metadata":{"finalizers":null}}`)
}

// destroyDisk deletes a lower claim behind the syncer's back.
func (f *fixture) destroyDisk(name string) {
	f.stop()
	f.lower.patchClaim(name, `{"metadata":{"finalizers":null}}`)
	f.lower.deleteClaim(name)
}

// abandon removes an upper claim and its volume behind the syncer's back.
func (f *fixture) abandon(name string) {
	f.stop()
	volume := f.upper.claim(name).Spec.VolumeName
	f.upper.deleteClaim(name)
	f.upper.forceOutVolume(volume)
}

func (f *fixture) describe(name string) inspect.Description {
	f.Helper()
	d, err := inspect.Describe(f.Context(), f.upper.Cluster, f.lower.Cluster, cache.NewObjectName("default", name))
	must(f.T, err)
	return d
}

// follow does what kubectl would. Whatever the advice, no disk may go.
func (f *fixture) follow(advice inspect.Advice) {
	f.Helper()
	before := len(f.lower.fake.Disks())
	for _, c := range advice.Commands {
		s, last := map[inspect.Side]site{inspect.Upper: f.upper, inspect.Lower: f.lower}[c.Cluster], c.Args[len(c.Args)-1]
		switch c.Args[0] {
		case "get", "describe":
		case "create":
			var claim corev1.PersistentVolumeClaim
			must(f.T, json.Unmarshal([]byte(c.Input), &claim))
			s.create(&claim)
		case "annotate":
			key, value, _ := strings.Cut(last, "=")
			s.patchClaim(c.Args[len(c.Args)-2], `{"metadata":{"annotations":{"`+key+`":"`+value+`"}}}`)
		case "patch":
			s.patchVolume(c.Args[2], map[bool]types.PatchType{true: types.JSONPatchType, false: types.MergePatchType}[slices.Contains(c.Args, "--type=json")], last)
		default:
			f.Fatalf("unexpected command %q", c.Args)
		}
	}
	if after := len(f.lower.fake.Disks()); after != before {
		f.Errorf("there were %d disks, and after %q there are %d", before, advice.Text, after)
	}
}

func verbs(advice inspect.Advice) string {
	var all []string
	for _, c := range advice.Commands {
		all = append(all, string(c.Cluster)+" "+c.Args[0])
	}
	return strings.Join(all, ", ")
}
