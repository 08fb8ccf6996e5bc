package syncer_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

func TestDeleteFailsIfTheLowerClaimHasChangedSinceItWasDecided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		down := connect(lower.Cluster)
		var answers []error
		down.Client.(*fakecluster.Client).Intercept(func(ctx context.Context, request fakecluster.Request, run func() error) error {
			if request.Verb != "delete" || len(answers) > 0 {
				return run()
			}
			_, err := lower.Client("admin").CoreV1().PersistentVolumeClaims("default").
				Patch(ctx, "db", types.MergePatchType, []byte(`{"metadata":{"labels":{"changed":"meanwhile"}}}`), metav1.PatchOptions{})
			answers = append(answers, err, run())
			return answers[1]
		})
		serve(t, connect(upper.Cluster), down, validOptions())
		upper.addClaim("db", "disks", "")
		upper.deleteClaim("db")
		if len(answers) != 2 || answers[0] != nil || answers[1] == nil {
			t.Errorf("the edit and the delete got %v, want the delete alone to fail", answers)
		}
		lower.wantDisks(0)
	})
}

func TestUnfilledRestoreIsPublishedOnlyAfterALiveReadOfItsSnapshot(t *testing.T) {
	for _, readable := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			upper, lower := loadStoredSnapshots(t, "v2/upper-snapshots.jsonl"), loadStoredSnapshots(t, "v2/lower-snapshots.jsonl")
			for _, c := range []syncer.Cluster{upper, lower} {
				c.Dynamic.(*dynamicfake.FakeDynamicClient).PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
					return !readable, nil, errors.New("no route")
				})
			}
			classes := lower.Client.StorageV1().StorageClasses()
			class, err := classes.Get(t.Context(), "disks", metav1.GetOptions{})
			must(t, err)
			class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
			_, err = classes.Update(t.Context(), class, metav1.UpdateOptions{})
			must(t, err)
			options := validOptions()
			options.SnapshotClasses = map[string]string{"nightly": "nightly"}
			serve(t, upper, lower, options)

			claim := newClaim("restore")
			claim.UID, claim.Spec.DataSource = "restore", &corev1.TypedLocalObjectReference{APIGroup: &storedSnapshots.Group, Kind: "VolumeSnapshot", Name: "taken"}
			_, err = upper.Client.CoreV1().PersistentVolumeClaims("default").Create(t.Context(), claim, metav1.CreateOptions{})
			must(t, err)
			settle()
			if _, err = upper.Client.CoreV1().PersistentVolumes().Get(t.Context(), "pvc-restore", metav1.GetOptions{}); (err == nil) != readable {
				t.Errorf("the snapshot can be read: %t, and getting the upper volume gave %v", readable, err)
			}
		})
	}
}
