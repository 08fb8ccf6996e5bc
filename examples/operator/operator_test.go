package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
	"github.com/tandem/tandem/test/harness"
)

func TestQuotaFollowsItsClaimAndNoStranger(t *testing.T) {
	w := newWorld(t)
	w.start(run)
	claim := w.claim("team", "10")
	w.create(claim)
	w.awaitPhase("team", quotav1.Ready)
	if quota := w.awaitPods("team", "10"); !metav1.IsControlledBy(quota, claim) {
		t.Fatalf("the quota's owners are %+v", quota.OwnerReferences)
	}
	w.setPods(claim, "20")
	quota := w.awaitPods("team", "20")
	w.setPods(quota, "1000")
	w.awaitPods("team", "20")

	w.ok(admin.Patch(t.Context(), quota, merge(`{"metadata":{"finalizers":null}}`)))
	w.await("the finalizer to return", quota, func() bool { return slices.Contains(quota.Finalizers, inUse) })
}

func TestBindingsHoldAQuotaAcrossRestarts(t *testing.T) {
	w := newWorld(t)
	stop := w.start(run)
	for _, name := range []string{"team", "edited", "untouched"} {
		w.create(w.claim(name, "10"))
		w.awaitPhase(name, quotav1.Ready)
	}
	w.create(w.binding("db", "team"))
	w.create(w.binding("web", "team"))
	w.delete(w.quota("team"))
	w.awaitBlockedBy("db", "web")
	w.delete(w.binding("db", "team"))
	w.awaitBlockedBy("web")

	stop()
	w.create(w.binding("late", "team"))
	w.delete(w.binding("web", "team"))
	w.setPods(w.quota("edited"), "1000")
	w.recorder.Reset()
	stop = w.start(run)
	w.awaitBlockedBy("late")
	w.awaitPods("edited", "10")
	w.settle("first")
	if extra := slices.Concat(w.writesTo("team"), w.writesTo("untouched"), w.recorder.Requests().LiveReads()); len(extra) > 0 {
		t.Fatalf("a held and a settled quota cost:\n%s", extra)
	}

	w.delete(w.binding("late", "team"))
	w.awaitNoQuota("team")
	w.awaitPhase("team", quotav1.Deleted)
	w.settle("second")
	stop()
	w.start(run)
	w.settle("third")
	if writes := w.writesTo("team"); len(writes) != 2 || writes[0].Subresource != "status" || writes[1].Verb != "patch" {
		t.Fatalf("want the claim marked, then the quota released and not made again, got:\n%s", writes)
	}
}

func TestQuotaOfAnEarlierClaimDoesNotMarkItsNamesake(t *testing.T) {
	w := newWorld(t)
	w.start(run)
	w.create(w.claim("team", "10"))
	w.awaitPhase("team", quotav1.Ready)
	w.create(w.binding("web", "team"))
	w.delete(w.claim("team", "10"))
	w.delete(w.quota("team")) // As the garbage collector would.
	w.awaitBlockedBy("web")

	w.create(w.claim("team", "20"))
	w.awaitPhase("team", quotav1.Refused)
	w.delete(w.binding("web", "team"))
	w.awaitPhase("team", quotav1.Ready)
	w.awaitPods("team", "20")
}

func TestRefusedClaimSaysWhyAndRecovers(t *testing.T) {
	w := newWorld(t)
	foreign := w.quota("taken")
	foreign.Spec.Hard = pods("5")
	w.create(foreign)
	w.start(run)
	for _, c := range []struct{ name, pods, cause string }{{"taken", "10", "already exists"}, {"negative", "-1", "spec.hard[pods]"}} {
		w.create(w.claim(c.name, c.pods))
		if message := w.awaitPhase(c.name, quotav1.Refused); !strings.Contains(message, c.cause) {
			t.Errorf("claim %s says %q", c.name, message)
		}
	}
	if now := w.awaitPods("taken", "5"); now.ResourceVersion != foreign.ResourceVersion {
		t.Errorf("a stranger's quota became %+v", now)
	}
	w.delete(foreign)
	w.setPods(w.claim("negative", "-1"), "1")
	w.awaitPhase("taken", quotav1.Ready)
	w.awaitPhase("negative", quotav1.Ready)
}

func TestSampleGetsItsQuota(t *testing.T) {
	w := newWorld(t)
	w.namespace = metav1.NamespaceDefault
	w.ok(cluster.Apply(t.Context(), "sample.yaml"))
	w.start(run)
	w.delete(w.awaitPods("team", "10"))
	w.awaitBlockedBy("web")
}

func TestMetricsCountTheWork(t *testing.T) {
	w := newWorld(t)
	w.start(run)
	w.settle("team")
	w.delete(w.quota("team"))
	for _, name := range []string{"tandem_finalizer_releases_total", "tandem_references_lists_total", "tandem_versioncache_skipped_events_total"} {
		harness.Eventually(t, name, func() error {
			if w.count(w.registry, name) == 0 {
				return errors.New("it is zero")
			}
			return nil
		})
	}
}
