package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/test/harness"
)

func TestRestoreDrillDestroysNoDiskOfTheOriginal(t *testing.T) {
	f := setUp(t, classes{})
	copied, err := harness.Start(t.Context(), harness.Options{Assets: harness.UpperAssets(), NoScheduler: true})
	f.must(err)
	t.Cleanup(copied.Stop)
	r := f.start()
	volume, data := f.provision("db")
	snapshot, err := upper.SnapshotEtcd(t.Context())
	f.must(err)
	f.must(copied.RestoreEtcd(t.Context(), snapshot))
	config, _, err := copied.ServiceAccount(t.Context(), "tandem", "syncer")
	f.must(err)

	drill := side{t, &site{Cluster: copied}, f.id}
	f.startWith(config, lower.syncer, f.options)
	drill.deleteClaim("db")
	drill.awaitPhase(volume, corev1.VolumeReleased)
	drill.awaitVolumeEvent(volume, "RequestRefused", "")
	for _, s := range []side{drill, f.up} {
		s.awaitVolumeEvent("stand-in.tandem.internal", "DestructionPaused", `"`+f.id+`" was restored, or a copy of it runs beside it`)
	}
	f.down.assertKeeps(r.lowerName(f.up, "db"), data)
}
