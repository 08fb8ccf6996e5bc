package adapter

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

var syncerOptions = syncer.Options{Owner: "edge-1", Nodes: []string{"virtual"}, Classes: map[string]string{"edge": "ssd"}}

func TestSyncersShareTheManagersInformersUnderTheirManifests(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	below, err := harness.Start(r.ctx, harness.Options{NoControllerManager: true, NoScheduler: true})
	r.ok(err)
	t.Cleanup(below.Stop)
	var lowerRecorder harness.Recorder
	account := func(c *harness.Cluster, manifest string, recorder *harness.Recorder) *rest.Config {
		config, _, err := c.Deploy(r.ctx, manifest)
		r.ok(err)
		return recorder.Wrap(config)
	}
	r.options.Cache.DefaultNamespaces = map[string]cache.Config{r.namespace: {}}
	r.mgr, err = controllerruntime.NewManager(account(server, "upper", &r.recorder), r.options)
	r.ok(err)
	lower, err := controllerruntime.NewCluster(account(below, "lower", &lowerRecorder))
	r.ok(err)
	s, err := controllerruntime.AddSyncer(r.ctx, r.mgr, lower, syncerOptions)
	r.ok(err)
	_, err = controllerruntime.AddSyncer(r.ctx, r.mgr, lower,
		syncer.Options{Owner: "edge-2", Nodes: []string{"virtual-2"}, Classes: map[string]string{"edge-2": "ssd"}})
	r.ok(err)
	r.start(&corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}, &corev1.Node{})

	_, err = below.Client.StorageV1().StorageClasses().Create(r.ctx,
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "ssd"}, Provisioner: "example.com/disks"}, metav1.CreateOptions{})
	r.ok(err)
	r.ok(server.AddNode(r.ctx, "virtual", map[string]string{corev1.LabelHostname: "virtual"}))
	r.ok(client.IgnoreAlreadyExists(stranger.Create(r.ctx,
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "edge"}, Provisioner: "stand-in.tandem.internal"})))
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: r.meta("db"), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("edge"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	r.ok(stranger.Create(r.ctx, claim))
	r.await("the lower claim, in the lower cluster's cache", func() bool {
		return r.has(lower.GetClient(), &corev1.PersistentVolumeClaim{ObjectMeta: r.meta("db")}) && s.Stats().Pending == 1
	})

	for side, recorder := range map[string]*harness.Recorder{"upper": &r.recorder, "lower": &lowerRecorder} {
		// An informer's try for a streamed list is not equal to the plain watch that may follow it.
		watches := map[harness.Request]int{}
		for _, request := range recorder.Requests() {
			if request.Code == http.StatusForbidden {
				t.Errorf("the %s manifest does not allow %s", side, request)
			} else if request.Verb == "watch" && request.Resource != "events" { // Each syncer has its own watch of lower Events.
				allowed := 1
				if request.Resource == "namespaces" {
					allowed += 2 // Each syncer also watches kube-system, to notice a restore.
				}
				if watches[request]++; watches[request] > allowed {
					t.Errorf("the %s cluster got %d times: %s", side, watches[request], request)
				}
			}
		}
		if len(watches) < 4 {
			t.Errorf("the %s cluster got too few watches: %v", side, watches)
		}
	}
}

func TestManagerStopsAfterARestoreOfTheLowerEtcd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	below, err := harness.Start(r.ctx, harness.Options{NoControllerManager: true, NoScheduler: true})
	r.ok(err)
	t.Cleanup(below.Stop)
	snapshot, err := below.SnapshotEtcd(r.ctx)
	r.ok(err)
	claim := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	for i := range 100 { // More revisions than a restart of the API server makes.
		claim.Name = fmt.Sprint("later-", i)
		_, err = below.Client.CoreV1().PersistentVolumeClaims("default").Create(r.ctx, claim, metav1.CreateOptions{})
		r.ok(err)
	}
	r.options.Cache.DefaultNamespaces = map[string]cache.Config{r.namespace: {}}
	lower, err := controllerruntime.NewCluster(below.Config)
	r.ok(err)
	clock := clocktesting.NewFakeClock(time.Now())
	s, err := controllerruntime.AddSyncer(r.ctx, r.build().mgr, lower,
		syncer.Options{Owner: "restored", Nodes: []string{"restored"}, Classes: map[string]string{"restored": "ssd"}, Clock: clock})
	r.ok(err)
	stopped := make(chan error, 1)
	go func() { stopped <- r.mgr.Start(r.ctx) }()
	r.await("the syncer to be ready", func() bool { return s.Check(r.ctx) == nil })

	r.ok(below.RestoreEtcd(r.ctx, snapshot))
	r.await("the manager to stop", func() bool { clock.Step(10 * time.Second); return len(stopped) > 0 })
	if err := <-stopped; !errors.Is(err, syncer.ErrStartAfresh) {
		t.Errorf("the manager stopped with %v", err)
	}
}

func TestSyncerRefusesACacheThatHidesObjects(t *testing.T) {
	t.Parallel()
	lower, err := controllerruntime.NewCluster(server.Config)
	if err != nil {
		t.Fatal(err)
	}
	for cause, build := range map[string]func(*rig) *rig{
		"in 2 namespaces":                 (*rig).build,
		"make it with this package's New": func(r *rig) *rig { return r.buildWith(manager.New) },
		"selector for *v1.PersistentVolume,": func(r *rig) *rig {
			r.options.Cache = cache.Options{ByObject: map[client.Object]cache.ByObject{
				&corev1.PersistentVolume{}: {Label: labels.Set{"a": "b"}.AsSelector()},
			}}
			return r.build()
		},
	} {
		r := build(newRig(t))
		_, err := controllerruntime.AddSyncer(r.ctx, r.mgr, lower, syncerOptions)
		r.refused(err, cause)
	}

	t.Log("The way out that the first error names works.")
	r := newRig(t)
	r.options.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.PersistentVolumeClaim{}: {Namespaces: map[string]cache.Config{}}}
	_, err = controllerruntime.AddSyncer(r.ctx, r.build().mgr, nil, syncerOptions)
	r.refused(err, "the lower cluster: it is nil")
	_, err = controllerruntime.AddSyncer(r.ctx, r.mgr, r.mgr, syncerOptions)
	r.refused(err, "the lower cluster is the manager itself")
	_, err = controllerruntime.AddSyncer(r.ctx, r.mgr, lower, syncerOptions)
	r.ok(err)
}
