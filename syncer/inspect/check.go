package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/internal/record"
)

// CheckOptions describe the syncer that is to run.
type CheckOptions struct {
	// Syncer is what syncer.New will be given. Its hooks are not called.
	Syncer syncer.Options

	// Account is the service account whose permissions are checked, in both clusters. With the zero value, and where a
	// client may not ask about others, the client's own are checked.
	Account cache.ObjectName

	// LeaseNamespace is set if the host holds a lease in that upper namespace, and WatchesPods if it watches the upper
	// pods. Both need permissions that the syncer itself does not.
	LeaseNamespace string
	WatchesPods    bool

	// LowerToken is the bearer token with which a host reaches the lower cluster, if it has one that nothing renews. Check warns
	// 30 days before it expires. It does the same unasked for a Deployment of examples/syncer in the account's namespace.
	LowerToken string
}

// Severity says how much a Finding matters.
type Severity string

// The severities.
const (
	// SeverityError keeps claims from being served as the options ask.
	SeverityError Severity = "Error"
	// SeverityWarning may be intended, or could not be checked.
	SeverityWarning Severity = "Warning"
)

// Finding is something that Check has found wrong.
type Finding struct {
	Severity Severity `json:"severity"`
	Problem  string   `json:"problem"`
	Fix      Advice   `json:"fix"`
}

// Check tries a pair of clusters for a syncer: that they belong together and are not swapped, its permissions, its
// classes, the CSIDriver, published capacity, the virtual nodes and the lower token. It returns no finding if all is well.
//
// It returns an error for options that syncer.New refuses, and for a cluster that does not answer. What a client may
// not read is a finding: the syncer's own account, for one, cannot read the CSIDriver.
func Check(ctx context.Context, upper, lower syncer.Cluster, options CheckOptions) ([]Finding, error) {
	if err := validate(ctx, upper, lower, options.Syncer); err != nil {
		return nil, err
	}
	c := &checker{CheckOptions: options, clusters: map[Side]syncer.Cluster{Upper: upper, Lower: lower}}
	p, err := surveyPair(ctx, upper, lower, "")
	if c.pair = p; c.readable("claims, volumes, classes and namespaces", err) {
		if c.checkSwapped(); len(c.findings) > 0 {
			return c.findings, nil // Every other fix would be applied to the wrong cluster.
		}
		c.checkPairing()
		c.checkClasses()
		c.checkInstalled(ctx, c.checkNodes(ctx))
		c.checkDriver(ctx)
		c.checkSnapshotClasses(ctx)
	}
	c.checkPermissions(ctx, Upper)
	c.checkPermissions(ctx, Lower)
	if c.err != nil {
		return nil, c.err
	}
	return c.findings, nil
}

// validate has syncer.New judge the options, on informers that are never started.
func validate(ctx context.Context, upper, lower syncer.Cluster, options syncer.Options) error {
	for _, c := range []*syncer.Cluster{&upper, &lower} {
		if c.InformerSet, c.Informers = nil, nil; !borrow.IsNil(c.Client) {
			c.Informers = informers.NewSharedInformerFactory(c.Client, 0)
		}
	}
	s, err := syncer.New(upper, lower, options)
	if err != nil {
		return err
	}
	done, cancel := context.WithCancel(ctx)
	cancel()
	return s.Run(done)
}

// checker is one call of Check.
type checker struct {
	CheckOptions
	*pair
	clusters map[Side]syncer.Cluster
	findings []Finding
	// err is the first failure that says nothing about the setup.
	err error
}

func (c *checker) report(severity Severity, fix Advice, format string, args ...any) {
	c.findings = append(c.findings, Finding{Severity: severity, Problem: fmt.Sprintf(format, args...), Fix: fix})
}

// checkSwapped goes by the records, and before the first run by the classes.
func (c *checker) checkSwapped() {
	sign := c.swapped(c.Syncer.Owner)
	for _, name := range slices.Sorted(maps.Keys(c.Syncer.Classes)) {
		// The upper class is below only, and the class that makes disks is above.
		own, misplaced, disks := c.upper.classes.named(name), c.lower.classes.named(name), c.upper.classes.named(c.Syncer.Classes[name])
		if sign == "" && (own == nil || !forSyncers(own.Provisioner)) && misplaced != nil && forSyncers(misplaced.Provisioner) &&
			disks != nil && !forSyncers(disks.Provisioner) && c.signOfService(c.upper, c.lower, c.Syncer.Owner) == "" {
			sign = "class " + name
		}
	}
	if sign != "" {
		c.report(SeverityError, advise("Exchange the two kubeconfigs. The upper cluster is where users create claims."), "the clusters are swapped, as %s shows", sign)
	}
}

func (c *checker) checkPairing() {
	owner := c.Syncer.Owner
	if c.upper.id == c.lower.id && c.upper.id != "" && c.Syncer.MapNamespace == nil {
		c.report(SeverityError, advise("Give the lower cluster's kubeconfig. Within one cluster, map the namespaces to others."), "the upper and the lower cluster are the same one")
	}
	var volumes, fromHere, claims, forHere int
	var otherOwner string
	for _, volume := range c.upper.volumes {
		stored := c.records.OwnUpperVolume(volume, "")
		switch here := stored != nil && !record.OtherCluster(stored.LowerCluster, c.lower.id); {
		case stored != nil && record.OwnerOf(volume) == owner:
			if volumes++; here {
				fromHere++
			}
		case here:
			otherOwner = max(otherOwner, record.OwnerOf(volume))
		}
	}
	for _, claim := range c.lower.claims {
		if stored := c.records.OwnLowerClaim(claim, owner); stored != nil {
			claims++
			if _, listed := stored.Holders.In(c.upper.id); listed {
				forHere++
			}
		}
	}
	switch {
	case volumes > 0 && fromHere == 0:
		c.report(SeverityError, advise("Give that cluster's kubeconfig. For a further lower cluster, use another owner."), "the volumes of %q were made in another lower cluster", owner)
	case claims > 0 && forHere == 0:
		c.report(SeverityWarning, advise("Unless this cluster replaces that one, give the other's kubeconfig, or use another owner."),
			"the lower claims of %q were made for another upper cluster", owner)
	case volumes+claims == 0 && otherOwner != "":
		c.report(SeverityWarning, advise("To go on serving its claims, use that owner."), "nothing is owned by %q, and %q serves these two clusters", owner, otherOwner)
	}
}
