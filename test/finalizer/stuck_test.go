package finalizer_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/tandem/tandem/finalizer"
)

func TestTargetThatOwnsItsReferrerSaysSoAndBothWaysOutWork(t *testing.T) {
	t.Parallel()
	h := newSpace(t).startHost(hostOptions{})
	for target, wayOut := range map[string]func(string){
		"by-hand": func(target string) { h.delete(binding, target) },
		"foreground": func(target string) {
			h.ok(h.api(quota).Delete(t.Context(), target, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
		},
	} {
		owner := h.create(quota, target, "", name)
		referrer := h.build(binding, target, h.key(target))
		referrer.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
		must(h.api(binding).Create(t.Context(), referrer, metav1.CreateOptions{}))
		h.delete(quota, target)
		h.awaitHeld(target, "DeletionBlocked", fmt.Sprintf("it owns SecretBinding %s, which the garbage collector deletes only after its owner: "+
			"delete that yourself, or delete this object again with --cascade=foreground", h.key(target)))
		wayOut(target)
		h.awaitGone(target)
	}
}

func TestMetadataOnlyTargetGetsEvents(t *testing.T) {
	t.Parallel()
	type partial = *metav1.PartialObjectMetadata
	s := newSpace(t)
	client := must(metadata.NewForConfig(cluster.Config)).Resource(quota.resource())
	for _, wantKind := range []string{"PartialObjectMetadata", "Quota"} {
		o := finalizer.Options[partial]{Recorder: s.recorder(), Cleanups: []finalizer.Cleanup[partial]{{
			Name: "wait", Run: func(context.Context, partial) (time.Duration, error) { return time.Hour, nil },
		}}}
		if wantKind == string(quota) {
			o.Kind = groupVersion.WithKind(wantKind)
		}
		target := s.terminating(strings.ToLower(wantKind), name)
		// Informers are filled from lists, whose items the metadata client leaves as the server sent them.
		listed := must(client.Namespace(s.ns).List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + target.GetName()})).Items[0]
		read := must(client.Namespace(s.ns).Get(t.Context(), target.GetName(), metav1.GetOptions{}))
		for i, obj := range []partial{&listed, read} {
			o.Cleanups[0].Name = fmt.Sprint("wait ", i)
			must(must(finalizer.New(name, finalizer.PatchNamespaced(client.Namespace), o)).Reconcile(t.Context(), obj))
			s.awaitHeld(target.GetName(), "CleanupPending", fmt.Sprintf("%q is done", o.Cleanups[0].Name))
		}
		for _, event := range s.events() {
			if about := event.InvolvedObject; about.UID == target.GetUID() && about.Kind != wantKind {
				t.Errorf("got an Event about %+v, want kind %s", about, wantKind)
			}
		}
	}
}

func TestCleanupThatCreatesInATerminatingNamespaceIsToldToGoElsewhere(t *testing.T) {
	t.Parallel()
	doomed, elsewhere := newSpace(t), newSpace(t)
	var where atomic.Pointer[string]
	where.Store(&doomed.ns)
	h := doomed.startHost(hostOptions{guard: options{Cleanups: cleanups{{Name: "leave a receipt", Run: func(ctx context.Context, q object) (time.Duration, error) {
		receipt := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: string(q.GetUID())}}
		_, err := cluster.Client.CoreV1().ConfigMaps(*where.Load()).Create(ctx, receipt, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return 0, nil
		}
		return 0, err
	}}}}})
	uid := h.create(quota, "q", "", name).GetUID()
	namespaces := cluster.Client.CoreV1().Namespaces()
	h.ok(namespaces.Delete(t.Context(), h.ns, metav1.DeleteOptions{}))

	// The namespace accepts no Event either, so only Held and the log can tell.
	var cause error
	h.await("the cleanup to fail", func() bool {
		for _, held := range h.guard.Held() {
			cause = held.Err
		}
		return cause != nil
	})
	if !apierrors.HasStatusCause(cause, corev1.NamespaceTerminatingCause) || !strings.Contains(cause.Error(), "in another namespace") {
		t.Fatalf("got error %v", cause)
	}
	h.awaitFinalizers("q", name)

	where.Store(&elsewhere.ns)
	h.await("the namespace to go", func() bool {
		_, err := namespaces.Get(t.Context(), h.ns, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	must(cluster.Client.CoreV1().ConfigMaps(elsewhere.ns).Get(t.Context(), string(uid), metav1.GetOptions{}))
}
