package e2e

import (
	"maps"
	"slices"
	"testing"
)

var (
	toolLabels = []string{
		"app.kubernetes.io/managed-by", "app.kubernetes.io/instance", "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name",
		"kapp.k14s.io/app", "velero.io/exclude-from-backup",
	}
	toolAnnotations = []string{
		"meta.helm.sh/release-name", "helm.sh/resource-policy", "argocd.argoproj.io/tracking-id", "backup.velero.io/backup-volumes",
		"cdi.kubevirt.io/storage.import.endpoint", "k8s.io/CloneRequest",
		"trident.netapp.io/cloneFromPVC", "trident.netapp.io/importOriginalName",
	}
)

// withToolKeys also gives the claim the label app, which is no tool's.
func withToolKeys(c *pvc) {
	c.Labels, c.Annotations = map[string]string{"app": "db"}, map[string]string{}
	for _, key := range toolLabels {
		c.Labels[key] = "shop"
	}
	for _, key := range toolAnnotations {
		c.Annotations[key] = "shop"
	}
}

func (s side) awaitKeys(claim string, want ...string) {
	s.t.Helper()
	s.awaitClaim(claim, "to have just the wanted keys", func(c *pvc) bool {
		all := slices.AppendSeq(slices.Collect(maps.Keys(c.Labels)), maps.Keys(c.Annotations))
		return !slices.ContainsFunc(slices.Concat(toolLabels, toolAnnotations, []string{"app"}), func(key string) bool {
			return slices.Contains(all, key) != slices.Contains(want, key)
		})
	})
}

func TestOtherToolsKeysStayUpstairsAndAreTakenOffBelow(t *testing.T) {
	f := setUp(t, classes{})
	f.options.CopyKey = func(string) bool { return true }
	r := f.start()
	f.provision("copied", withToolKeys)
	f.down.awaitKeys("copied", slices.Concat(toolLabels, toolAnnotations, []string{"app"})...)
	r.stop()
	f.down.patchClaim("copied", `{"metadata":{"labels":{"velero.io/backup-name":"below"}}}`)

	f.options.CopyKey = nil
	f.start()
	f.provision("new", withToolKeys)
	f.down.awaitKeys("new", "app")
	f.up.awaitEvent("new", "Unservable", "[trident.netapp.io/cloneFromPVC trident.netapp.io/importOriginalName] do not go down")
	f.down.awaitKeys("copied", "app")
	equal(t, "a key that the lower cluster set", f.down.claim("copied").Labels["velero.io/backup-name"], "below")
}

func TestCommandLetsKeysThroughOrKeepsThemUp(t *testing.T) {
	f := setUp(t, classes{})
	p := f.command("--copy-key", "velero.io/*", "--copy-key", "helm.sh/resource-policy", "--skip-key", "app")
	f.provision("db", withToolKeys)
	f.down.awaitKeys("db", "velero.io/exclude-from-backup", "helm.sh/resource-policy")
	f.terminate(p)
}
