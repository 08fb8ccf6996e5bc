package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// addSharedStorage binds the upper claim files to storage that the third cluster's driver could delete.
func (f *fixture) addSharedStorage() (below side, data file) {
	below = f.on(third)
	below.addClass(f.id, harness.Driver, nil)
	below.addClaim("storage")
	data = below.write("storage")
	f.addShared("files", corev1.ReadWriteMany, &below.volume(data.volume).Spec.PersistentVolumeSource)
	return below, data
}

// assertDriverSpares releases the projection of files with policy Delete, which no syncer is running to correct.
func (s side) assertDriverSpares(data file) {
	s.t.Helper()
	projected := s.awaitBound("files").Spec.VolumeName
	s.setPolicy(projected, remove)
	s.deleteClaim("files")
	await(s, "the projection to be released", func() (*pv, error) {
		data.assertIntact()
		return s.volumes().Get(s.t.Context(), projected, metav1.GetOptions{})
	}, func(v *pv) bool { return v.Status.Phase == corev1.VolumeReleased })

	// A volume that is released later shows that the driver has had its turn.
	s.addClaim("control")
	control := s.write("control")
	s.deleteClaim("control")
	control.awaitDestroyed()
	data.assertIntact()
}

func TestLowerDriverNeverDeletesProjectedStorage(t *testing.T) {
	f := setUp(t, classes{})
	below, data := f.addSharedStorage()
	f.options.Projection = &syncer.ProjectionOptions{Drivers: []string{harness.Driver}}
	r := f.startWith(upper.syncer, third.syncer, f.options)
	r.preparePod(f.up.newPod("app", "files"))
	below.awaitBound("files")
	r.stop()
	below.assertDriverSpares(data)
}
