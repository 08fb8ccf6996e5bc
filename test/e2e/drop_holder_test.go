package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (s side) clusterID() string {
	s.t.Helper()
	system, err := s.Client.CoreV1().Namespaces().Get(s.t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	s.must(err)
	return string(system.UID)
}

func TestListingWarnsOfAClusterThatMayBeInUse(t *testing.T) {
	t.Parallel()
	for name, kubeconfig := range map[string]func(*testing.T) string{
		"during its outage": func(t *testing.T) string {
			proxy := upper.Proxy(t)
			defer proxy.Cut()
			return proxy.Kubeconfig(upper.syncer)
		},
		"with an unrelated cluster's kubeconfig": func(*testing.T) string { return third.kubeconfig },
	} {
		t.Run(name, func(t *testing.T) {
			f, assertUnchanged := setUpServed(t)
			f.assertSays(f.finish("--drop-holder", "--upper-kubeconfig", kubeconfig(t)), f.up.clusterID()+" may still be in use")
			assertUnchanged()
		})
	}
}

func TestDroppingAClusterDuringItsOutageLosesNothing(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, data := f.provision("db")
	deleted := f.down.claim("db")
	r.stop()
	proxy := upper.Proxy(t)
	unreachable := proxy.Kubeconfig(upper.syncer)
	proxy.Cut()
	f.assertSays(f.finish("--drop-holder="+f.up.clusterID(), "--upper-kubeconfig", unreachable), "keeping disk "+data.volume)
	equal(t, "policy", f.down.awaitPhase(data.volume, corev1.VolumeReleased).Spec.PersistentVolumeReclaimPolicy, retain)

	f.start()
	f.down.awaitRebound(deleted, data)
}

func TestClusterThatRefusesTheAccountIsNotTakenForGone(t *testing.T) {
	f, assertUnchanged := setUpServed(t)
	_, err := upper.Client.CoreV1().ServiceAccounts(f.id).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "powerless"}}, metav1.CreateOptions{})
	f.must(err)
	_, powerless, err := upper.ServiceAccount(t.Context(), f.id, "powerless")
	f.must(err)
	for _, flag := range []string{"--drop-holder", "--drop-holder=" + f.up.clusterID()} {
		p := f.command(flag, "--upper-kubeconfig", powerless)
		f.assertFails(p.Wait(t.Context()), "exit status 1")
		f.assertSays(p.Output(), "refuses")
	}
	assertUnchanged()
}

// After a move, the kubeconfig at hand is still the old cluster's, and the only ID that it lists is the new one's.
func TestOldUpperClusterCannotDestroyTheDisksOfItsSuccessor(t *testing.T) {
	s := setUpSharedDisk(t, true)
	s.copied.addClaim("new")
	s.copied.side.awaitBound("new")
	s.down.awaitHolder("new")
	data, deleted := s.down.write("new"), s.down.claim("new")
	s.copied.stop()
	s.finish("--drop-holder=" + s.copied.clusterID())
	s.down.awaitNoClaim("new")

	s.resume(&s.copied)
	s.down.awaitRebound(deleted, data)
	s.down.assertKeeps(s.copied.lowerName(s.copied.side, "db"), s.data)
}
