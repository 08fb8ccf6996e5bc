package adapter

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/tandem/tandem/adapters/controllerruntime"
)

// Three workers and a stranger write to one object at once, each to a key of its own. Events race with answers, and
// half of the workers' writes change nothing, so that they are answered with somebody else's version.
func TestRacingWorkersReadTheirWritesAndNoStrangersChangeIsSkipped(t *testing.T) {
	t.Parallel()
	const workers, writes = 3, 40
	r, own := newRig(t), &controllerruntime.OwnWrites{}
	r.ok(stranger.Create(r.ctx, r.configMap("a")))
	r.build().start(&corev1.ConfigMap{})
	informer, err := r.mgr.GetCache().GetInformer(r.ctx, &corev1.ConfigMap{})
	r.ok(err)
	var theirs atomic.Int32
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(oldObj, newObj any) {
		old, now := oldObj.(*corev1.ConfigMap), newObj.(*corev1.ConfigMap)
		delivered := own.Skip().Update(event.UpdateEvent{ObjectOld: old, ObjectNew: now})
		if old.Data["theirs"] != now.Data["theirs"] {
			if !delivered {
				t.Errorf("skipped the change from %v to %v", old.Data, now.Data)
			}
			theirs.Add(1)
		}
	}})
	r.ok(err)

	var writers sync.WaitGroup
	writers.Go(func() {
		for i := range writes {
			if err := stranger.Patch(r.ctx, r.configMap("a"), merge(fmt.Sprintf(`{"data":{"theirs":"%d"}}`, i))); err != nil {
				t.Error(err)
			}
		}
	})
	for seed := range uint64(workers) {
		writers.Go(func() {
			random, key := rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("worker-", seed)
			for i := range writes {
				value, read := strconv.Itoa(i/2), r.configMap("a")
				err := r.setKey(own.Context(r.ctx), random, key, value)
				if err == nil {
					err = r.c.Get(r.ctx, client.ObjectKeyFromObject(read), read)
				}
				if !apierrors.IsConflict(err) && read.Data[key] != value {
					t.Errorf("%s wrote %s and read %q: %v", key, value, read.Data[key], err)
				}
			}
		})
	}
	writers.Wait()
	r.await("the stranger's changes", func() bool { return theirs.Load() == writes })

	// Under a race every write may be in doubt. Without one, the same path must skip.
	skipped := own.Stats().Skipped
	r.ok(r.c.Patch(own.Context(r.ctx), r.configMap("a"), merge(`{"data":{"last":"1"}}`)))
	r.await("a skipped event", func() bool { return own.Stats().Skipped > skipped })
}

// setKey writes one key of the ConfigMap "a", with a random verb.
func (r *rig) setKey(ctx context.Context, random *rand.Rand, key, value string) error {
	obj := r.configMap("a")
	switch random.IntN(3) {
	case 0:
		return r.c.Patch(ctx, obj, merge(fmt.Sprintf(`{"data":{%q:%q}}`, key, value)))
	case 1:
		applied := corev1ac.ConfigMap(obj.Name, obj.Namespace).WithData(map[string]string{key: value})
		return r.c.Apply(ctx, applied, client.FieldOwner(key), client.ForceOwnership)
	default:
		if err := r.c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		if obj.Data == nil {
			obj.Data = map[string]string{}
		}
		obj.Data[key] = value
		return r.c.Update(ctx, obj)
	}
}
