package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

// It runs alone, because it restarts the API servers.
func TestEveryFileSurvivesKillsRestartsAndOutages(t *testing.T) {
	const waves, perWave = 5, 40
	f := setUpAlone(t, classes{})
	above, below := upper.Proxy(t), lower.Proxy(t)
	flags := []string{"--qps", "500", "--upper-kubeconfig", above.Kubeconfig(upper.syncer), "--lower-kubeconfig", below.Kubeconfig(lower.syncer)}
	name := func(i int) string { return fmt.Sprint("db", i) }
	volumes, data := map[int]string{}, map[int]file{}

	// Of every four claims one stays, one is resized, one is retained and deleted, and one is deleted.
	disturb := func(i int) {
		switch i % 4 {
		case 1:
			f.up.resize(name(i), "2Gi")
		case 2:
			f.up.setPolicy(volumes[i], retain)
			fallthrough
		case 3:
			f.must(f.up.claims().Delete(t.Context(), name(i), metav1.DeleteOptions{}))
		}
	}
	p, kills := f.command(flags...), 0
	kill := func() {
		select {
		case <-p.Done():
			t.Fatalf("the syncer ended by itself:\n%s", p.Output())
		default:
		}
		p.Kill()
		p, kills = f.command(append(flags, "-v=2")...), kills+1
	}
	faults := [waves]func(){
		kill,
		func() { f.must(lower.RestartAPIServer()) },
		below.Cut,
		func() { f.must(upper.RestartAPIServer()) },
		above.Cut,
	}
	for wave, fault := range faults {
		f.awaitOutput(p, "Serving claims")
		for i := wave * perWave; i < (wave+1)*perWave; i++ {
			f.up.addClaim(name(i))
			if wave > 0 {
				disturb(i - perWave)
			}
			if i%perWave == perWave/4 {
				fault()
			}
		}
		above.Restore()
		below.Restore()
		// Each process is killed as soon as it takes a step, so with writes in flight.
		for range 2 {
			kill()
			harness.Eventually(t, "the syncer to take a step, or have none left", func() error { return f.steppingOrDone(p, name((wave+1)*perWave-1)) })
		}
		for i := wave * perWave; i < (wave+1)*perWave; i++ {
			volumes[i], data[i] = f.up.awaitBound(name(i)).Spec.VolumeName, f.down.write(name(i))
		}
	}

	const total, disturbed = waves * perWave, (waves - 1) * perWave
	for i := range disturbed {
		switch i % 4 {
		case 1:
			f.up.awaitCapacity(name(i), "2Gi")
		case 2:
			f.down.awaitPhase(data[i].volume, corev1.VolumeReleased)
		case 3:
			f.up.awaitNoVolume(volumes[i])
			data[i].awaitDestroyed()
			delete(data, i)
		}
	}
	for _, file := range data {
		file.assertIntact()
	}
	equal(t, "disks made", lower.disks.Made(f.id), total)
	f.down.awaitDisks(len(data))
	t.Logf("%d claims, %d kills, %d files intact", total, kills, len(data))

	// The syncers of all later tests would resync these claims every second.
	f.must(f.up.claims().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	f.down.awaitDisks(disturbed / 4)
	for i := 2; i < disturbed; i += 4 {
		data[i].assertIntact()
	}
	f.terminate(p)
}

func (f *fixture) steppingOrDone(p *harness.Process, lastClaim string) error {
	if strings.Contains(p.Output(), "Taking a step") || f.up.claim(lastClaim).Status.Phase == corev1.ClaimBound {
		return nil
	}
	return fmt.Errorf("its output is %q", p.Output())
}
