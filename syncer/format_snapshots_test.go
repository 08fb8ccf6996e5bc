package syncer_test

import (
	"bytes"
	"os"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

var storedSnapshots, storedContents = fakecluster.SnapshotAPI.WithResource(fakecluster.Snapshots), fakecluster.SnapshotAPI.WithResource(fakecluster.Contents)

// loadStoredSnapshots is loadStored for a file that has snapshots and contents too.
func loadStoredSnapshots(t *testing.T, file string) syncer.Cluster {
	text, err := os.ReadFile("testdata/format/" + file)
	must(t, err)
	var builtIn, custom []runtime.Object
	for line := range bytes.Lines(text) {
		obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(line, nil, nil)
		if err == nil {
			builtIn = append(builtIn, obj)
			continue
		}
		var other unstructured.Unstructured
		must(t, other.UnmarshalJSON(line))
		custom = append(custom, &other)
	}
	client := fake.NewSimpleClientset(builtIn...)
	return syncer.Cluster{
		Client: client, Informers: informers.NewSharedInformerFactory(client, 0),
		Dynamic: dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{
			storedSnapshots: "VolumeSnapshotList", storedContents: "VolumeSnapshotContentList",
			{Group: "groupsnapshot.storage.k8s.io", Version: "v1", Resource: "volumegroupsnapshotcontents"}: "VolumeGroupSnapshotContentList",
		}, custom...),
	}
}

// The files have the snapshots "taken" and "back", which is bound to an alias, and the data of a third that was retained.
func TestStoredSnapshotsAreUnderstoodWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := loadStoredSnapshots(t, "v2/upper-snapshots.jsonl"), loadStoredSnapshots(t, "v2/lower-snapshots.jsonl")
		options := validOptions()
		options.SnapshotClasses = map[string]string{"nightly": "nightly"}
		s, _ := serve(t, upper, lower, options)
		settle()
		if got := s.Stats(); got.Snapshots != (syncer.SnapshotStats{Ready: 2, Retained: 1}) || got.Writes != 2 { // Each gets its data's handle.
			t.Errorf("got %+v", got)
		}
		for name, want := range map[string]string{"taken": "tandem-8a659a6d2fb25ee4", "back": "tandem-3d3b9d63e4940703"} {
			claim := newClaim(name)
			claim.UID, claim.Spec.DataSource = types.UID(name), &corev1.TypedLocalObjectReference{APIGroup: &storedSnapshots.Group, Kind: "VolumeSnapshot", Name: name}
			_, err := upper.Client.CoreV1().PersistentVolumeClaims("default").Create(t.Context(), claim, metav1.CreateOptions{})
			must(t, err)
			settle()
			if claim, err = lower.Client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), name, metav1.GetOptions{}); err != nil || claim.Spec.DataSource.Name != want {
				t.Errorf("%s: got %v and %v, want a lower claim that is filled from %s", name, claim, err, want)
			}
		}
	})
}
