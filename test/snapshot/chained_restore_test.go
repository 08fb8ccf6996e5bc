package snapshot

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
)

// The middle volume is Bound before the bottom one is filled, so the top syncer takes the restore for filled.
func TestRetainedRestoreInAChainKeepsItsSnapshotForItsNextClaim(t *testing.T) {
	t.Parallel()
	for name, suffix := range map[string]string{"in the same namespace": "", "in another namespace": "-b"} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			middle := f.onThird(syncer.StandInDriver)
			f.startWith(upper.syncer, third.syncer, f.options)
			f.startWith(third.syncer, lower.syncer, f.secondOptions(third))
			f.up.addClaim("db")
			f.down.consume("db")
			f.down.write("db", "before")
			f.up.awaitBound("db")
			f.up.addSnapshot("monday", "db")
			f.up.awaitReady("monday")
			monday := taken{t: t, content: middle.list(contents)[0]}
			monday.dir = lower.storage.Driver.Dir(f.down.get(contents, monday.lowerContent()).text("status.snapshotHandle"))
			f.down.write("db", "after")

			volume := f.retainUnfilled(from("monday"))
			middle.awaitCount(claims, 1)
			next := f.up
			if suffix != "" {
				next = f.up.withNamespace(f.id + suffix)
			}
			f.reserve(volume, next.namespace, "moved")
			next.addClaim("moved", ofClass(f.id), toVolume(volume))
			next.awaitBound("moved")
			middle.in(next.namespace).awaitBound("moved")

			f.up.startDeleting(snapshots, "monday")
			await(t, "the snapshot to wait", func() (bool, error) {
				return monday.destroyed() || middle.in(metav1.NamespaceDefault).said(monday.content.GetName(), "is restored from it"), nil
			}, func(settled bool) bool { return settled })
			monday.assertIntact()
		})
	}
}
