package syncer_test

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/syncer"
)

// storedOptions are those that the objects in testdata/format were stored under. Those files never change.
func storedOptions() syncer.Options {
	options := validOptions()
	options.Classes = map[string]string{"disks": "disks", "kept": "disks", "waiting": "waiting"}
	options.AttributeClasses = map[string]string{"gold": "fast"}
	options.Projection = &syncer.ProjectionOptions{}
	options.MapNamespace = func(upper string) string { return strings.Replace(upper, "shop", "tenants", 1) }
	return options
}

// loadStored uses the plain fake, which keeps the objects' UIDs. edit changes the file's text.
func loadStored(t *testing.T, file string, edit *strings.Replacer) syncer.Cluster {
	text, err := os.ReadFile("testdata/format/" + file)
	must(t, err)
	var objects []runtime.Object
	for line := range bytes.Lines([]byte(edit.Replace(string(text)))) {
		obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(line, nil, nil)
		must(t, err)
		objects = append(objects, obj)
	}
	client := fake.NewSimpleClientset(objects...)
	return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactory(client, 0)}
}

func TestFormatVersion1IsUnderstoodWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := loadStored(t, "v1/upper.jsonl", strings.NewReplacer()), loadStored(t, "v1/lower.jsonl", strings.NewReplacer())
		s, _ := serve(t, upper, lower, storedOptions())
		settle()
		got := s.Stats()
		if want := (syncer.Stats{Bound: 4, BoundWithoutDisk: 1, Projected: 1, Retained: 2, Lost: 1, Orphans: 1, Reconciles: got.Reconciles, Reads: got.Reads, Writes: got.Writes}); got != want {
			t.Errorf("\n got %+v\nwant %+v", got, want)
		}
		for upperName, want := range map[string]string{
			"default/bound": "default/bound", "default/waiting": "default/waiting", "default/rebound": "default/rebound",
			"default/adopted": "default/adopted", "default/projected": "default/projected", "shop/mapped": "tenants/mapped-ca47fdc8267d558c",
			"default/lost": "its disk is lost", "default/retired": "which was retired",
		} {
			namespace, name, _ := strings.Cut(upperName, "/")
			pod := podWith(name)
			pod.Namespace = namespace
			if lowerPod, err := s.PreparePod(t.Context(), pod); err != nil {
				if !strings.HasSuffix(err.Error(), want) && !strings.Contains(err.Error(), want+":") {
					t.Errorf("%s: got %v, want %s", upperName, err, want)
				}
			} else if got := lowerPod.Namespace + "/" + lowerPod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName; got != want {
				t.Errorf("%s: got %s, want %s", upperName, got, want)
			}
		}

		// The stored note of our Retain still lets it be undone.
		claim, err := upper.Client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), "rebound", metav1.GetOptions{})
		must(t, err)
		volume, err := upper.Client.CoreV1().PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
		must(t, err)
		volume.Spec.PersistentVolumeReclaimPolicy, volume.ResourceVersion = "Delete", "100000"
		_, err = upper.Client.CoreV1().PersistentVolumes().Update(t.Context(), volume, metav1.UpdateOptions{})
		must(t, err)
		settle()
		claim, err = lower.Client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), "rebound", metav1.GetOptions{})
		must(t, err)
		disk, err := lower.Client.CoreV1().PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
		must(t, err)
		if disk.Spec.PersistentVolumeReclaimPolicy != "Delete" {
			t.Errorf("the lower policy is still %s", disk.Spec.PersistentVolumeReclaimPolicy)
		}
	})
}

func TestFormatVersion1IsMigratedOnceAndGivesEachClaimInUseItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := loadStored(t, "v1/upper.jsonl", strings.NewReplacer()), loadStored(t, "v1/lower.jsonl", strings.NewReplacer())
		_, stop := serve(t, upper, lower, storedOptions())
		settle()
		stop()
		for _, name := range []string{"bound", "waiting", "rebound", "adopted"} {
			claim, err := lower.Client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			volume, err := upper.Client.CoreV1().PersistentVolumes().Get(t.Context(), claim.Annotations["tandem.internal/upper-volume"], metav1.GetOptions{})
			must(t, err)
			if stored := claim.Annotations["tandem.internal/record"]; !strings.Contains(stored, `"volume":"`+string(volume.UID)+`"`) ||
				!slices.Contains(claim.Finalizers, "tandem.internal/holder") {
				t.Errorf("%s has finalizers %v and record %s", name, claim.Finalizers, stored)
			}
		}
		upper.Informers, lower.Informers = informers.NewSharedInformerFactory(upper.Client, 0), informers.NewSharedInformerFactory(lower.Client, 0)
		s, _ := serve(t, upper, lower, storedOptions())
		if settle(); s.Stats().Reads+s.Stats().Writes != 0 {
			t.Errorf("after a restart: %+v", s.Stats())
		}
	})
}

func TestFormatVersion2IsUnderstoodWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := loadStored(t, "v2/upper.jsonl", strings.NewReplacer()), loadStored(t, "v2/lower.jsonl", strings.NewReplacer())
		s, _ := serve(t, upper, lower, storedOptions())
		settle()
		got := s.Stats()
		if want := (syncer.Stats{Bound: 4, BoundWithoutDisk: 2, Projected: 1, Retained: 1, Lost: 1, Orphans: 1, Reconciles: got.Reconciles, Reads: 1, Writes: 1}); got != want {
			t.Errorf("\n got %+v\nwant %+v", got, want)
		}
		// Those two requests were for the placeholder that fills the clone, which no pod gets before.
		pods, err := lower.Client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
		if must(t, err); len(pods.Items) != 1 || pods.Items[0].Spec.Volumes[0].PersistentVolumeClaim.ClaimName != "clone" {
			t.Errorf("the lower pods are %+v", pods.Items)
		}
		if _, err := s.PreparePod(t.Context(), podWith("clone")); err == nil || errors.Is(err, syncer.ErrPermanent) {
			t.Errorf("a pod of the unfilled clone got %v", err)
		}
		for _, name := range []string{"bound", "waiting", "rebound", "shared", "projected"} {
			wantLowerClaim(t, s, name, name)
		}
		wantLowerClaim(t, s, "offered", "legacy")

		// Of these, only the one that is neither shared nor a clone's source gives up its lower claim.
		for name, stays := range map[string]bool{"waiting": false, "shared": true, "bound": true} {
			claim, err := upper.Client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			must(t, upper.Client.CoreV1().PersistentVolumeClaims("default").Delete(t.Context(), name, metav1.DeleteOptions{}))
			_, err = upper.Client.CoreV1().PersistentVolumes().Patch(t.Context(), claim.Spec.VolumeName, types.MergePatchType,
				[]byte(`{"metadata":{"resourceVersion":"100000"},"status":{"phase":"Released"}}`), metav1.PatchOptions{})
			must(t, err)
			settle()
			if _, err := lower.Client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), name, metav1.GetOptions{}); stays != (err == nil) {
				t.Errorf("lower claim %s: got %v, want it to stay: %v", name, err, stays)
			}
		}
	})
}

func TestNewerOrDamagedRecordsAreReportedAndLeftAlone(t *testing.T) {
	for want, edit := range map[string]*strings.Replacer{
		"has format version 3": strings.NewReplacer(`\"version\":1`, `\"version\":3`),
		"cannot be read":       strings.NewReplacer(`\"version\":1`, `oops`),
	} {
		synctest.Test(t, func(t *testing.T) {
			options, events := storedOptions(), record.NewFakeRecorder(100)
			options.Recorder, options.DeleteOrphansAfter, options.MaxOrphanShare = events, 1, 1
			s, stop := serve(t, loadStored(t, "v1/upper.jsonl", edit), loadStored(t, "v1/lower.jsonl", edit), options)
			settle()
			stop()
			close(events.Events)
			var all []string
			for event := range events.Events {
				all = append(all, event)
			}
			other := func(event string) bool {
				return !strings.Contains(event, "DamagedRecord") || !strings.Contains(event, want)
			}
			if stats := s.Stats(); stats.Writes != 0 || len(all) == 0 || slices.ContainsFunc(all, other) {
				t.Errorf("got %+v and Events %q", stats, all)
			}
		})
	}
}
