package inspect

import (
	"context"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/syncer"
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
		if sign := c.signOfSwap(); sign != "" {
			c.report(SeverityError, advise("Exchange the two kubeconfigs. The upper cluster is where users create claims."),
				"the clusters are swapped, as %s shows", sign)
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
