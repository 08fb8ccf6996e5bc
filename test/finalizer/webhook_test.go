package finalizer_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tandem/tandem/finalizer"
	"github.com/tandem/tandem/test/harness"
)

// forceFinalizers has a webhook give these finalizers to every quota that is written, until lift is called.
func (s space) forceFinalizers(finalizers ...string) (lift func()) {
	var lifted atomic.Bool
	harness.MutatingWebhook(s, cluster, quota.resource().GroupResource().String(), harness.InNamespace(s.ns), func(q object) error {
		if !lifted.Load() {
			q.SetFinalizers(finalizers)
		}
		return nil
	})
	return func() { lifted.Store(true) }
}

func TestReleaseThatAWebhookUndoesIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	lift := s.forceFinalizers(name)
	h := s.startHost(hostOptions{})
	h.terminating("q", name)
	h.awaitHeld("q", "ReleaseFailed", "leave this finalizer alone")
	if stats := h.guard.Stats(); stats.Releases != 0 {
		t.Fatalf("got %+v", stats)
	}
	lift()
	h.awaitGone("q")
}

func TestProtectionThatAWebhookUndoesIsAnErrorAndIsRetried(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	lift := s.forceFinalizers()
	h := s.newHost(hostOptions{})
	outcome, err := h.guard.Reconcile(t.Context(), s.create(quota, "q", ""))
	if outcome.State != finalizer.NotProtected || err == nil || !strings.Contains(err.Error(), "webhook") || h.guard.Stats().Protections != 0 {
		t.Fatalf("got %v and error %v, with %+v", outcome, err, h.guard.Stats())
	}
	h.start()
	h.await("the controller's attempt", func() bool { return h.guard.Stats().Errors > 1 })
	lift()
	h.awaitFinalizers("q", name)
}

func TestSweepThatAWebhookUndoesReportsTheObjectAsHeld(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.forceFinalizers(name)
	s.create(quota, "q", "")
	result, err := plainGuard(name, options{}).Sweep(t.Context(), func(ctx context.Context, _ string, o metav1.ListOptions) (runtime.Object, error) {
		return s.api(quota).List(ctx, o)
	}, finalizer.SweepOptions{})
	if err == nil || len(result.Removed) != 0 || len(result.Held) != 1 {
		t.Fatalf("got %+v and error %v", result, err)
	}
}

// duringDelete calls do whenever the server has decided how to delete a quota, and has yet to carry that out.
func (s space) duringDelete(do func(target string)) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			s.Error(err)
			return
		}
		do(review.Request.Name)
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			s.Error(err)
		}
	}))
	s.Cleanup(server.Close)
	configurations := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	must(configurations.Create(s.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.ns},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "delete.example.com", NamespaceSelector: harness.InNamespace(s.ns),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Delete},
				Rule:       registrationv1.Rule{APIGroups: []string{groupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{quota.resource().Resource}},
			}},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)), AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{}))
	s.Cleanup(func() { s.ok(configurations.Delete(context.Background(), s.ns, metav1.DeleteOptions{})) })
}

func TestDeleteUnderWayOverridesANewFinalizerUnlessItCarriesAVersion(t *testing.T) {
	t.Parallel()
	s, guard := newSpace(t), plainGuard(name, options{})
	s.duringDelete(func(target string) {
		q, err := s.api(quota).Get(t.Context(), target, metav1.GetOptions{})
		if err == nil {
			_, err = guard.Reconcile(t.Context(), q)
		}
		if err != nil {
			t.Error(err)
		}
	})
	var target string
	attempts := 0
	s.await("the webhook to take effect", func() bool {
		attempts++
		target = fmt.Sprint("q", attempts)
		s.create(quota, target, "")
		s.delete(quota, target)
		return guard.Stats().Protections > 0
	})
	if got, err := s.api(quota).Get(t.Context(), target, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Fatalf("got %v and error %v: this server no longer has the race that the manual describes", got, err)
	}

	version := s.create(quota, "careful", "").GetResourceVersion()
	err := s.api(quota).Delete(t.Context(), "careful", metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}})
	if !apierrors.IsConflict(err) || !slices.Contains(s.get(quota, "careful").GetFinalizers(), name) {
		t.Fatalf("got error %v, want a conflict and a protected object", err)
	}
}
