package finalizer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/finalizer"
)

func rawPatch(kind types.PatchType, data []byte) string { return string(kind) + " " + string(data) }

func TestPatchWithGivesTheClientACopy(t *testing.T) {
	var sent string
	patch := finalizer.PatchWith[secret](func(_ context.Context, obj finalizer.Object, patch string, _ ...int) error {
		sent = patch
		obj.SetResourceVersion("2")
		return nil
	}, rawPatch)
	obj := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "1"}}
	answer := must(patch(t.Context(), obj, []byte("{}")))
	if obj.ResourceVersion != "1" || answer.ResourceVersion != "2" || sent != "application/merge-patch+json {}" {
		t.Fatalf("sent %q; the object has version %s and the answer %s", sent, obj.ResourceVersion, answer.ResourceVersion)
	}
}

func TestPatchWithRefusesAnUnfitClient(t *testing.T) {
	pods := func(context.Context, *corev1.Pod, string, ...int) error { return nil }
	if _, err := finalizer.PatchWith[secret](pods, rawPatch)(t.Context(), &corev1.Secret{}, nil); err == nil || !strings.Contains(err.Error(), "takes *v1.Pod") {
		t.Errorf("a client for another kind: got %v", err)
	}
	if _, err := finalizer.New(name, finalizer.PatchWith[secret](pods, nil), options{}); err == nil {
		t.Error("a nil function was accepted")
	}
}

type notes struct{ actions, texts []string }

func (n *notes) Eventf(_, _ runtime.Object, _, _, action, note string, args ...any) {
	n.actions, n.texts = append(n.actions, action), append(n.texts, fmt.Sprintf(note, args...))
}

func TestEventsV1GivesEachMessageItsOwnAction(t *testing.T) {
	var got notes
	messages := []string{"100% full", "other", "100% full"}
	for _, message := range messages {
		finalizer.EventsV1(&got).Event(&corev1.Secret{}, corev1.EventTypeNormal, "DeletionBlocked", message)
	}
	if !slices.Equal(got.texts, messages) || got.actions[0] == got.actions[1] || got.actions[0] != got.actions[2] {
		t.Errorf("got %+v", got)
	}
	if recorder := finalizer.EventsV1((*notes)(nil)); recorder != nil {
		t.Errorf("a nil recorder became %v", recorder)
	}
}
