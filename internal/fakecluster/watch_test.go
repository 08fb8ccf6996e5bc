package fakecluster_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/fakecluster"
)

// longBackoff outlasts an informer's wait before it lists or watches again.
const longBackoff = 10 * time.Second

func startInformers(t *testing.T, client kubernetes.Interface) (claims, volumes cache.Store) {
	factory := informers.NewSharedInformerFactory(client, 0)
	claims = factory.Core().V1().PersistentVolumeClaims().Informer().GetStore()
	volumes = factory.Core().V1().PersistentVolumes().Informer().GetStore()
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	synctest.Wait()
	return claims, volumes
}

func TestHeldWatchesLagForOneClientAndResource(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		slow := f.Client("slow")
		slow.HoldWatches(fakecluster.Claims)
		slowClaims, slowVolumes := startInformers(t, slow)
		claims, _ := startInformers(t, f.user)
		f.create("db", "fast")
		synctest.Wait()
		same(t, "held claims", len(slowClaims.List()), 0)
		same(t, "the same client's volumes", len(slowVolumes.List()), 1)
		same(t, "another client's claims", len(claims.List()), 1)

		slow.ReleaseWatches()
		synctest.Wait()
		same(t, "phase", slowClaims.List()[0].(*corev1.PersistentVolumeClaim).Status.Phase, corev1.ClaimBound)
	})
}

func TestInformerListsAgainAfterABreakAndResumesAfterAClose(t *testing.T) {
	for name, tc := range map[string]struct {
		end   func(*fakecluster.Client, ...string)
		lists int32
	}{
		"break": {(*fakecluster.Client).BreakWatches, 2},
		"close": {(*fakecluster.Client).CloseWatches, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				client := f.Client("informer")
				var lists atomic.Int32
				client.Intercept(func(_ context.Context, req fakecluster.Request, run func() error) error {
					if req.Verb == "list" && req.Resource == fakecluster.Claims {
						lists.Add(1)
					}
					return run()
				})
				claims, _ := startInformers(t, client)
				f.create("old", "")
				synctest.Wait()
				client.HoldWatches()
				f.delete("old")
				f.create("new", "")
				synctest.Wait()
				tc.end(client, fakecluster.Claims)
				client.ReleaseWatches()
				time.Sleep(longBackoff)
				same(t, "keys", fmt.Sprint(claims.ListKeys()), "[default/new]")
				same(t, "lists", lists.Load(), tc.lists)
			})
		})
	}
}

func TestInformerThatAsksToStreamFallsBackToAList(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.create("db", "")
		claims, _ := startInformers(t, struct{ kubernetes.Interface }{f.user})
		same(t, "claims", len(claims.List()), 1)
	})
}

func TestSlowReaderLosesNothingButOldVersionsExpire(t *testing.T) {
	const count = 1100 // more than the history holds
	f := newFixture(t, fakecluster.Options{})
	from := metav1.ListOptions{ResourceVersion: must(f.claims.List(t.Context(), metav1.ListOptions{})).ResourceVersion}
	slow := must(f.claims.Watch(t.Context(), from))
	defer slow.Stop()
	for i := range count {
		f.create(fmt.Sprint("claim-", i), "")
	}
	for i := range count {
		same(t, "name", (<-slow.ResultChan()).Object.(metav1.Object).GetName(), fmt.Sprint("claim-", i))
	}

	late := must(f.claims.Watch(t.Context(), from))
	event := <-late.ResultChan()
	same(t, "is a 410", event.Type == watch.Error && apierrors.IsResourceExpired(apierrors.FromObject(event.Object)), true)
	_, open := <-late.ResultChan()
	same(t, "still open", open, false)
}

func TestIdleWatchGetsBookmarks(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		w := must(f.volumes.Watch(t.Context(), metav1.ListOptions{AllowWatchBookmarks: true}))
		defer w.Stop()
		claim := f.create("db", "")
		event := <-w.ResultChan()
		same(t, "type", event.Type, watch.Bookmark)
		same(t, "version", event.Object.(*corev1.PersistentVolume).ResourceVersion, claim.ResourceVersion)
	})
}

func TestInformersStartedAmidWritesMissNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var writers sync.WaitGroup
		for writer := range 4 {
			writers.Go(func() {
				for i := range 40 {
					if name := f.create(fmt.Sprint("claim-", writer, "-", i), "fast").Name; i%2 == 0 {
						f.delete(name)
					}
				}
			})
		}
		claims, volumes := startInformers(t, f.Client("informer"))
		writers.Wait()
		synctest.Wait()
		same(t, "claims", len(claims.List()), 80)
		same(t, "volumes", len(volumes.List()), 80)
		for _, obj := range claims.List() {
			claim := obj.(*corev1.PersistentVolumeClaim)
			same(t, "phase", claim.Status.Phase, corev1.ClaimBound)
			same(t, "version", claim.ResourceVersion, f.Claim("default", claim.Name).ResourceVersion)
		}
		same(t, "live disks", len(slices.DeleteFunc(f.Disks(), func(d fakecluster.Disk) bool { return d.Destroyed })), 80)
	})
}
