package fakecluster_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/internal/fakecluster"
)

func TestInterceptorDecidesWhatRunsAndWhatIsAnswered(t *testing.T) {
	injected := errors.New("injected")
	for name, tc := range map[string]struct {
		run     bool
		answer  error
		failure bool
	}{
		"passed on":   {run: true},
		"refused":     {answer: injected, failure: true},
		"answer lost": {run: true, answer: injected, failure: true},
		"forgotten":   {failure: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fakecluster.Options{})
			f.user.Intercept(func(_ context.Context, _ fakecluster.Request, run func() error) error {
				if tc.run {
					check(run())
				}
				return tc.answer
			})
			claim, err := f.claims.Create(t.Context(), newClaim("db", ""), metav1.CreateOptions{})
			same(t, "failed", err != nil, tc.failure)
			same(t, "got the injected error", errors.Is(err, injected), tc.answer != nil)
			same(t, "answer is empty", claim.UID == "", tc.failure)
			same(t, "stored", f.Claim("default", "db") != nil, tc.run)
		})
	}
}

func TestInterceptorSeesEveryRequestOfItsClientOnly(t *testing.T) {
	f, ctx := newFixture(t, fakecluster.Options{}), t.Context()
	var got []string
	f.user.Intercept(func(_ context.Context, r fakecluster.Request, run func() error) error {
		got = append(got, fmt.Sprintf("%s %s/%s %s/%s body=%t%s write=%t",
			r.Verb, r.Resource, r.Subresource, r.Namespace, r.Name, r.Object != nil, r.Patch, r.IsWrite()))
		return run()
	})
	must(f.claims.UpdateStatus(ctx, f.create("db", ""), metav1.UpdateOptions{}))
	must(f.claims.Patch(ctx, "db", types.MergePatchType, []byte("{}"), metav1.PatchOptions{}))
	must(f.claims.Get(ctx, "db", metav1.GetOptions{}))
	must(claimsOf(f.Client("other")).Get(ctx, "db", metav1.GetOptions{}))
	must(f.volumes.Watch(ctx, metav1.ListOptions{})).Stop()
	must(f.user.CoreV1().Secrets("default").List(ctx, metav1.ListOptions{}))
	f.delete("db")
	if diff := cmp.Diff([]string{
		"create persistentvolumeclaims/ default/db body=true write=true",
		"update persistentvolumeclaims/status default/db body=true write=true",
		"patch persistentvolumeclaims/ default/db body=false{} write=true",
		"get persistentvolumeclaims/ default/db body=false write=false",
		"watch persistentvolumes/ / body=false write=false",
		"list secrets/ default/ body=false write=false",
		"delete persistentvolumeclaims/ default/db body=false write=true",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestBlockedRequestStallsNoOtherAndEndsWithItsContext(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithCancel(t.Context())
		f.user.Intercept(func(_ context.Context, req fakecluster.Request, run func() error) error {
			if req.Name == "slow" {
				<-ctx.Done()
			}
			return run()
		})
		secrets := f.user.CoreV1().Secrets("default")
		go func() { _, _ = f.claims.Get(ctx, "slow", metav1.GetOptions{}) }()
		go func() { _, _ = secrets.Get(ctx, "slow", metav1.GetOptions{}) }()
		synctest.Wait()
		f.create("db", "fast")
		must(secrets.List(ctx, metav1.ListOptions{}))
		synctest.Wait()
		same(t, "phase", f.Claim("default", "db").Status.Phase, corev1.ClaimBound)

		f.user.Intercept(func(ctx context.Context, _ fakecluster.Request, _ func() error) error {
			cancel()
			<-ctx.Done()
			return ctx.Err()
		})
		same(t, "error", f.claims.Delete(ctx, "db", metav1.DeleteOptions{}), context.Canceled)
	})
}

func TestRequestWithAnEndedContextDoesNotRun(t *testing.T) {
	f := newFixture(t, fakecluster.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := f.claims.Create(ctx, newClaim("db", ""), metav1.CreateOptions{})
	same(t, "error", err, context.Canceled)
	same(t, "claims", len(f.Claims()), 0)
}

func TestWatchWhoseAnswerIsLostLeavesNoGoroutine(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.user.Intercept(func(_ context.Context, _ fakecluster.Request, run func() error) error {
			check(run())
			return apierrors.NewTooManyRequests("later", 1)
		})
		_, err := f.claims.Watch(context.Background(), metav1.ListOptions{})
		same(t, "is a 429", apierrors.IsTooManyRequests(err), true)
	})
}

func TestEventRecorderWorksAndNoActionIsKept(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		broadcaster := record.NewBroadcaster()
		defer broadcaster.Shutdown()
		broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: f.user.CoreV1().Events("")})
		recorder, claim := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "test"}), f.create("db", "")
		for range 2 {
			recorder.Event(claim, corev1.EventTypeWarning, "Stuck", "it is stuck")
			synctest.Wait()
		}
		events := must(f.user.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Stuck"})).Items
		if len(events) != 1 || events[0].Count != 2 {
			t.Errorf("got %v, want one Event with a count of 2", events)
		}
		same(t, "recorded actions", len(f.user.Interface.(*fake.Clientset).Actions()), 0)
	})
}

func TestCallersCannotChangeWhatIsStored(t *testing.T) {
	f, ctx := newFixture(t, fakecluster.Options{}), t.Context()
	spoil := func(obj metav1.Object) { obj.GetLabels()["state"] = "spoilt" }
	f.Observe(func(change fakecluster.Change) { spoil(change.New) })
	w := must(f.claims.Watch(ctx, metav1.ListOptions{}))
	defer w.Stop()

	sent := newClaim("db", "")
	sent.Labels = map[string]string{"state": "fresh"}
	spoil(must(f.claims.Create(ctx, sent, metav1.CreateOptions{})))
	same(t, "UID of the object sent", sent.UID, "")
	spoil(sent)
	spoil(must(f.claims.Get(ctx, "db", metav1.GetOptions{})))
	spoil(must(f.claims.Patch(ctx, "db", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})))
	spoil(&must(f.claims.List(ctx, metav1.ListOptions{})).Items[0])
	spoil((<-w.ResultChan()).Object.(metav1.Object))
	spoil(f.Claims()[0])
	same(t, "stored label", must(f.claims.Get(ctx, "db", metav1.GetOptions{})).Labels["state"], "fresh")
}
