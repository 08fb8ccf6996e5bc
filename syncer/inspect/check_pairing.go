package inspect

import (
	"maps"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/migrate"
	"github.com/tandem/tandem/syncer/internal/record"
)

// signOfSwap goes by the records, and before the first run by the classes. It returns "" if there is none.
func (c *checker) signOfSwap() string {
	owner, classes := c.Syncer.Owner, c.Syncer.Classes
	if sign := c.swapped(owner); sign != "" || migrate.SignOfService(c.records, owner, c.upper.inventory(), c.lower.inventory()) != "" {
		return sign
	}
	for _, name := range slices.Sorted(maps.Keys(classes)) {
		above, below, mapped := c.upper.classes.named(name), c.lower.classes.named(name), c.upper.classes.named(classes[name])
		upperClassOnlyBelow := (above == nil || !record.ForSyncers(above.Provisioner)) && below != nil && record.ForSyncers(below.Provisioner)
		lowerClassAbove := mapped != nil && !record.ForSyncers(mapped.Provisioner)
		if upperClassOnlyBelow && lowerClassAbove {
			return "class " + name
		}
	}
	return ""
}

func (c *checker) checkPairing() {
	owner := c.Syncer.Owner
	if c.upper.id == c.lower.id && c.upper.id != "" && c.Syncer.MapNamespace == nil {
		c.report(SeverityError, advise("Give the lower cluster's kubeconfig. Within one cluster, map the namespaces to others."),
			"the upper and the lower cluster are the same one")
	}
	// Retired volumes do not count: their owner may go on with another lower cluster.
	upper := c.upper.inventory()
	upper.Volumes = maps.Clone(upper.Volumes)
	maps.DeleteFunc(upper.Volumes, func(_ cache.ObjectName, volume *pv) bool { return record.OwnerOf(volume) == "" })
	switch n := migrate.PairingOf(c.records, owner, upper, c.lower.inventory()); {
	case n.Volumes > 0 && n.FromHere == 0:
		c.report(SeverityError, advise("Give that cluster's kubeconfig. For a further lower cluster, use another owner."),
			"the volumes of %q were made in another lower cluster", owner)
	case n.Claims > 0 && n.ForHere == 0:
		c.report(SeverityWarning, advise("Unless this cluster replaces that one, give the other's kubeconfig, or use another owner."),
			"the lower claims of %q were made for another upper cluster", owner)
	case n.Volumes+n.Claims == 0 && n.OtherOwner != "":
		c.report(SeverityWarning, advise("To go on serving its claims, use that owner."),
			"nothing is owned by %q, and %q serves these two clusters", owner, n.OtherOwner)
	}
}
