package syncer_test

import (
	"context"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/internal/fakecluster"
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
