package versioncache_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (h *host) patch(ctx context.Context, name, value string) (object, error) {
	body := fmt.Appendf(nil, `{"data":{"foreign":%q}}`, value)
	return h.client.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
}

// contend makes n own updates of obj, and races a foreign patch against every fourth.
func (h *host) contend(t *testing.T, obj object, n int) {
	ctx, name := t.Context(), obj.Name
	turns := make(chan int, n)
	var stranger sync.WaitGroup
	defer stranger.Wait()
	defer close(turns)
	stranger.Go(func() {
		for i := range turns {
			patched, err := h.patch(ctx, name, strconv.Itoa(i))
			if err != nil {
				t.Error(err)
				return
			}
			h.want.noteVersion(patched)
		}
	})
	for i := range n {
		if i%4 == 0 {
			turns <- i
		}
		for written := false; !written; {
			obj.Annotations = map[string]string{"own": strconv.Itoa(i)}
			var err error
			obj, err = h.update(ctx, obj)
			if written = err == nil; apierrors.IsConflict(err) {
				obj, err = h.client.Get(ctx, name, metav1.GetOptions{})
			}
			if err != nil {
				t.Error(err)
				return
			}
		}
	}
}

func TestThousandOwnWritesWakeNoOneAndHideNoForeignWrite(t *testing.T) {
	const objects, updates = 10, 98 // With its create and delete, each object is written 100 times.
	h := startHost(t)
	var writers sync.WaitGroup
	for i := range objects {
		obj, err := h.create(t.Context(), named("object-"+strconv.Itoa(i)))
		must(t, err)
		writers.Go(func() {
			h.contend(t, obj.DeepCopy(), updates)
			if err := h.delete(t.Context(), obj); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	h.verify(t)
	if stats := h.versions.Stats(); stats.Skipped != 1000 || stats.Delivered != 251 {
		t.Errorf("stats are %+v, want 1000 skipped and 251 delivered", stats)
	}
}

func TestIdlePatchAnswersWithAForeignVersionAndDoesNotHideIt(t *testing.T) {
	h, ctx := startHost(t), t.Context()
	obj, err := h.create(ctx, named("a"))
	must(t, err)
	var foreign object
	ours, err := h.versions.UpdateUnconditionally(ctx, obj, func(ctx context.Context) (object, error) {
		foreign, err = h.patch(ctx, "a", "same")
		must(t, err)
		return h.patch(ctx, "a", "same")
	})
	must(t, err)
	if ours.ResourceVersion != foreign.ResourceVersion {
		t.Fatalf("the idle patch answered with version %s, want %s", ours.ResourceVersion, foreign.ResourceVersion)
	}
	h.want.noteVersion(foreign)
	h.verify(t)
}

func TestRemovalOfTheLastFinalizerIsSkippedOnlyIfOurs(t *testing.T) {
	h, ctx := startHost(t), t.Context()
	for _, name := range []string{"ours", "foreign"} {
		obj, err := h.create(ctx, named(name, "tandem.internal/test"))
		must(t, err)
		must(t, h.delete(ctx, obj))
		obj, err = h.client.Get(ctx, name, metav1.GetOptions{})
		must(t, err)
		h.want.noteVersion(obj)

		obj.Finalizers = nil
		if name == "ours" {
			_, err = h.update(ctx, obj)
		} else {
			_, err = h.client.Update(ctx, obj, metav1.UpdateOptions{})
			h.want.note(name, "gone")
		}
		must(t, err)
	}
	h.verify(t)
}

func TestForeignSuccessorOfOurDeletedObjectIsDelivered(t *testing.T) {
	h, ctx := startHost(t), t.Context()
	obj, err := h.create(ctx, named("a"))
	must(t, err)
	must(t, h.delete(ctx, obj))
	successor, err := h.client.Create(ctx, named("a"), metav1.CreateOptions{})
	must(t, err)
	if err := h.delete(ctx, obj); !apierrors.IsConflict(err) {
		t.Fatalf("deleting the old UID again returned %v, want a conflict", err)
	}
	must(t, h.client.Delete(ctx, "a", metav1.DeleteOptions{}))
	h.want.noteVersion(successor)
	h.want.note("a", "gone")
	h.verify(t)
}
