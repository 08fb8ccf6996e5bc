package e2e

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// setUpServed leaves a stopped syncer's bound claims, one of each policy, and returns a check that they are as they were.
func setUpServed(t *testing.T) (f *fixture, assertUnchanged func()) {
	f = setUp(t, classes{})
	r := f.start()
	f.provision("db")
	volume, data := f.provision("kept")
	f.up.setPolicy(volume, retain)
	f.down.awaitPolicy(data.volume, retain)
	r.awaitBound(2)
	r.awaitResyncs()
	r.stop()
	return f, f.freeze(f.up, f.down)
}

func (f *fixture) assertFails(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestRetireWithAWrongPairingChangesNothing(t *testing.T) {
	f, assertUnchanged := setUpServed(t)
	for _, c := range []struct {
		above, below *rest.Config
		owner, cause string
	}{
		{upper.syncer, third.syncer, f.id, "lower cluster"},
		{third.syncer, lower.syncer, f.id, "upper cluster"},
		{upper.syncer, lower.syncer, f.id + "-typo", f.id + "-typo"},
		{lower.syncer, upper.syncer, f.id, "swapped"},
	} {
		var requests harness.Recorder
		options := f.options
		options.Owner = c.owner
		s, err := syncer.New(f.connect(requests.Wrap(c.above)), f.connect(requests.Wrap(c.below)), options)
		f.must(err)
		_, err = s.Retire(t.Context(), syncer.RetireOptions{})
		f.assertFails(err, c.cause)
		none(t, "writes beside the error about "+c.cause, requests.Requests().Writes())
	}
	assertUnchanged()
}

func TestRunRefusesSwappedClusters(t *testing.T) {
	f, assertUnchanged := setUpServed(t)
	var requests harness.Recorder
	above, below := f.connect(requests.Wrap(lower.Config)), f.connect(requests.Wrap(upper.Config))
	s, err := syncer.New(above, below, f.options)
	f.must(err)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	above.Informers.Start(ctx.Done())
	below.Informers.Start(ctx.Done())
	f.assertFails(s.Run(ctx), "swapped")
	none(t, "writes", requests.Requests().Writes())
	assertUnchanged()
}

// Each kubeconfig has only its own side's permissions, so some informers never fill.
func TestCommandRefusesSwappedKubeconfigs(t *testing.T) {
	f, assertUnchanged := setUpServed(t)
	for _, mode := range []string{"--retire", "--retire=false"} {
		p := f.command("--upper-kubeconfig", lower.kubeconfig, "--lower-kubeconfig", upper.kubeconfig, mode)
		f.assertFails(p.Wait(t.Context()), "exit status 1")
		equal(t, "the output with "+mode+" says swapped", strings.Contains(p.Output(), "swapped"), true)
		assertUnchanged()
	}
}

func TestServingFromAWrongLowerClusterChangesNothing(t *testing.T) {
	f, assertUnchanged := setUpServed(t)
	f.on(third).addClass(f.id, harness.Driver, nil)
	r := f.startWith(upper.syncer, third.syncer, f.options)
	f.up.awaitEvent("db", "VolumeLost", "another lower cluster")
	r.assertQuiet()
	none(t, "writes", r.requests().Writes())
	assertUnchanged()
}

func TestRetireLeavesAStrangersCopyOfOurClaim(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, data := f.provision("db")
	r.awaitBound(1)
	stranger := f.down.in(lower.Namespace(t))
	ours := f.down.claim("db")
	stranger.addClaim("db", ofClass(f.id), func(c *pvc) {
		c.Labels, c.Annotations = ours.Labels, maps.Clone(ours.Annotations)
		maps.DeleteFunc(c.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, "tandem.internal/") })
	})
	stranger.awaitPhase(stranger.write("db").volume, corev1.VolumeBound)
	r.awaitResyncs()
	assertUnchanged := f.freeze(stranger)

	_, err := r.Retire(t.Context(), syncer.RetireOptions{})
	f.must(err)
	assertUnchanged()
	equal(t, "our disk's policy", f.down.volume(data.volume).Spec.PersistentVolumeReclaimPolicy, retain)
}

// The namespace changes on each hop, so no name is ever taken.
func TestClaimIsNotSentRoundARingOfClusters(t *testing.T) {
	f := setUp(t, classes{})
	other := f.anotherUpper(nil)
	there, back := f.options, f.options
	there.MapNamespace = func(string) string { return f.id + "-there" }
	back.Owner, back.MapNamespace = f.id+"-back", func(string) string { return f.id + "-back" }
	forth := f.startWith(upper.syncer, third.syncer, there)
	r := f.startWith(third.syncer, upper.Config, back)
	f.up.addClaim("db")

	other = other.in(f.id + "-there")
	sent := await(other, "the claim to be sent", func() ([]pvc, error) { return other.allClaims(), nil }, func(all []pvc) bool { return len(all) > 0 })
	harness.Eventually(t, "the claim to be refused or sent back", func() error {
		if writes := r.requests().Writes(); len(writes) > 0 {
			t.Fatalf("the claim is sent back:%s", writes[:1])
		}
		if events, err := other.events(sent[0].Name); len(events) == 0 {
			return errors.Join(errors.New("it has no Event"), err)
		}
		return nil
	})
	other.awaitEvent(sent[0].Name, "Unservable", "")
	forth.awaitResyncs()
	none(t, "writes of the second syncer", r.requests().Writes())
	equal(t, "claims sent", len(other.allClaims()), 1)
}
