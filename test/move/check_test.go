package move_test

import (
	"cmp"
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer/move"
	"github.com/tandem/tandem/test/harness"
)

func (f *fixture) addLowerNamespace(in *site, labels map[string]string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace, Labels: labels}}
	_, err := in.Client.CoreV1().Namespaces().Create(f.ctx, namespace, metav1.CreateOptions{})
	f.must(err)
}

func TestMoveIsRefusedBeforeAnythingIsChanged(t *testing.T) {
	harness.RequireNode(t)
	t.Parallel()
	instead := func(of *site, other *rest.Config) func(*site, *rest.Config) *rest.Config {
		return func(s *site, config *rest.Config) *rest.Config {
			if s == of {
				return rest.CopyConfig(other)
			}
			return config
		}
	}
	for name, c := range map[string]struct {
		class, to string
		spec      func(*corev1.PersistentVolumeClaimSpec)
		arrange   func(*fixture)
		config    func(*site, *rest.Config) *rest.Config
		want      string
	}{
		"pod": {want: "pod app uses claim", arrange: func(f *fixture) { f.addPod(upper, newPod(f.namespace, "app", db)) }},
		"lower pod": {want: `/backup in the lower cluster of "east" uses the disk`, arrange: func(f *fixture) {
			pod := newPod(f.namespace, "backup", db)
			pod.Spec.SchedulerName = "none"
			f.addPod(east, pod)
		}},
		"block": {want: "is a Block volume", spec: func(s *corev1.PersistentVolumeClaimSpec) {
			s.VolumeMode = new(corev1.PersistentVolumeBlock)
		}},
		"read-only": {want: "ReadOnlyMany", spec: func(s *corev1.PersistentVolumeClaimSpec) { s.AccessModes[0] = corev1.ReadOnlyMany }},
		"finalizer": {want: "has the finalizer example.com/mine", arrange: func(f *fixture) {
			f.patchClaim(db, `{"metadata":{"finalizers":["kubernetes.io/pvc-protection","example.com/mine"]}}`)
		}},
		"ephemeral": {want: "belongs to a pod", arrange: func(f *fixture) {
			uid := f.addPod(upper, newPod(f.namespace, "app", db)).UID
			f.patchClaim(db, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"app","uid":"`+string(uid)+`"}]}}`)
		}},
		"larger template": {want: "StatefulSet db asks for", arrange: func(f *fixture) { f.addStatefulSet(0, claimSpec("waits", "1Gi")) }},
		"unknown target":  {to: "north", want: `no syncer with the owner "north"`},
		"unserved class":  {class: "east-only", want: `"west" does not serve class "east-only"`},
		"missing class":   {class: "missing-in-west", want: `has no class "absent"`},
		"wrong cluster":   {config: instead(west, east.asMover), want: `is not the lower cluster of "west"`},
		"rights":          {config: instead(west, west.asSyncer), want: "you may not get pods in"},
		"room": {class: "small-in-west", want: "has room for 1Mi", arrange: func(f *fixture) {
			_, err := west.Client.StorageV1().CSIStorageCapacities("default").Create(f.ctx, &storagev1.CSIStorageCapacity{
				ObjectMeta: metav1.ObjectMeta{Name: f.namespace}, StorageClassName: "small-in-west",
				Capacity: new(resource.MustParse("1Mi")),
			}, metav1.CreateOptions{})
			f.must(err)
		}},
		"name taken": {want: "already has a claim", arrange: func(f *fixture) {
			f.addLowerNamespace(west, nil)
			theirs := &pvc{ObjectMeta: metav1.ObjectMeta{Name: db}, Spec: claimSpec("waits", "1Mi")}
			_, err := west.Client.CoreV1().PersistentVolumeClaims(f.namespace).Create(f.ctx, theirs, metav1.CreateOptions{})
			f.must(err)
		}},
		"pod security": {want: "violates PodSecurity", arrange: func(f *fixture) {
			f.addLowerNamespace(west, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
		}},
		"stopped syncer": {to: "south", want: `the syncer of "south" has stopped`, arrange: runAndStopSyncer},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			spec := claimSpec(cmp.Or(c.class, "waits"), "8Mi")
			if c.spec != nil {
				c.spec(&spec)
			}
			f.seed(db, spec, "")
			if c.arrange != nil {
				c.arrange(f)
			}
			for _, isMove := range []bool{false, true} {
				_, wrote, err := f.kill(func(ctx context.Context, m *move.Mover) (move.Result, error) {
					if isMove {
						return m.Move(ctx, f.name(db), cmp.Or(c.to, "west"))
					}
					return m.Check(ctx, f.name(db), cmp.Or(c.to, "west"))
				}, hooks{config: c.config}, func(string) bool { return true })
				f.refused(err, c.want)
				equal(t, "something was written", wrote, false)
			}
		})
	}
}

func runAndStopSyncer(f *fixture) {
	south := &site{name: "south", Cluster: west.Cluster, asSyncer: west.asSyncer}
	ctx, stop := context.WithCancel(f.ctx)
	defer stop()
	f.must(south.startSyncer(ctx))
	stop()
	harness.Eventually(f, "the syncer's last beat", func() error {
		ofSouth := metav1.ListOptions{LabelSelector: "tandem.internal/owner=south"}
		leases, err := upper.Client.CoordinationV1().Leases(metav1.NamespacePublic).List(f.ctx, ofSouth)
		if err == nil && (len(leases.Items) == 0 || leases.Items[0].Spec.HolderIdentity != nil) {
			err = errors.New("it has not come")
		}
		return err
	})
}
