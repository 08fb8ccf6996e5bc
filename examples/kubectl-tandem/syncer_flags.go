package main

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tandem/tandem/syncer"
)

// syncerSettings are the flags with which examples/syncer serves. check and install take them all, so that one list does for the three.
type syncerSettings struct {
	options                                              syncer.Options
	leaseNamespace, capacityNamespace, image             string
	leaderElect, project, publishCapacity, mapNamespaces bool
	// args are those that were given, in order, as --name=value.
	args []string
}

func (c *syncerSettings) addFlags(into *flag.FlagSet) {
	flags, o := flag.NewFlagSet("syncer", flag.ContinueOnError), &c.options
	flags.StringVar(&o.Owner, "owner", "", "the syncer's `name` (required)")
	flags.Func("node", "`name` of a virtual node (repeatable)", appendTo(&o.Nodes))
	flags.Func("node-label", "`KEY=VALUE` that the virtual nodes have, instead of --node (repeatable)", addPairTo(&o.NodeSelector))
	flags.Func("class", "storage class to serve, as `UPPER=LOWER` (repeatable, required)", addPairTo(&o.Classes))
	flags.Func("snapshot-class", "volume snapshot class to serve, as `UPPER=LOWER` (repeatable)", addPairTo(&o.SnapshotClasses))
	flags.Func("attribute-class", "volume attributes class, as `UPPER=LOWER` (repeatable)", addPairTo(&o.AttributeClasses))
	flags.BoolVar(&c.leaderElect, "leader-elect", false, "the syncer holds a lease, as it does once installed")
	flags.StringVar(&c.leaseNamespace, "leader-elect-namespace", "tandem", "`namespace` of that lease")
	flags.BoolVar(&c.project, "project", false, "the syncer projects shared volumes")
	flags.Func("project-driver", "CSI `driver` whose volumes it projects (implies --project)", func(string) error {
		c.project = true
		return nil
	})
	flags.BoolVar(&c.publishCapacity, "publish-capacity", false, "the syncer publishes capacity")
	flags.StringVar(&c.capacityNamespace, "capacity-namespace", "tandem", "upper `namespace` that it publishes in")
	flags.StringVar(&c.image, "placeholder-image", "", "`image` of its placeholders")
	flags.Func("map-namespace", "it maps a namespace, as `UPPER=LOWER`", func(pair string) error {
		c.mapNamespaces = true
		_, lower, _ := strings.Cut(pair, "=")
		return checkNamespace(lower)
	})
	flags.BoolVar(&o.DisableNamespaceCreation, "no-create-namespaces", false, "it creates no lower namespace")

	// These bear on no manifest and on no check.
	const passed = "see syncer --help"
	flags.Func("namespace", passed, checkNamespace)
	flags.Func("skip-namespace", passed, checkNamespace)
	flags.String("copy-key", "", passed)
	flags.String("skip-key", "", passed)
	flags.DurationVar(&o.DeleteOrphansAfter, "delete-orphans-after", 0, passed)
	flags.Float64Var(&o.MaxOrphanShare, "max-orphan-share", 0.25, passed)
	flags.DurationVar(&o.OrphanInterval, "orphan-interval", time.Minute, passed)
	flags.DurationVar(&o.Patience, "patience", 15*time.Second, passed)
	flags.IntVar(&o.Workers, "workers", 8, passed)
	flags.Float64("qps", 50, passed)
	flags.Uint("v", 0, passed)
	for _, name := range []string{"mirror", "no-lower-finalizer", "adopt", "reinstate"} {
		flags.Bool(name, false, passed)
	}
	flags.VisitAll(func(f *flag.Flag) { c.record(into, f) })
}

// record adds a flag that also notes each use in args.
func (c *syncerSettings) record(into *flag.FlagSet, f *flag.Flag) {
	add := into.Func
	_, isBool := f.Value.(interface{ IsBoolFlag() bool })
	if isBool {
		add = into.BoolFunc
	}
	add(f.Name, f.Usage, func(value string) error {
		arg := "--" + f.Name + "=" + value
		if isBool {
			arg = strings.TrimSuffix(arg, "=true")
		}
		c.args = append(c.args, arg)
		return f.Value.Set(value)
	})
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not the name of a namespace", name)
	}
	return nil
}

// resolve returns the options that the syncer will have, as far as they bear on the clusters.
func (c *syncerSettings) resolve() (syncer.Options, error) {
	o := c.options
	if c.project {
		o.Projection = &syncer.ProjectionOptions{}
	}
	if c.publishCapacity {
		o.Capacity = &syncer.CapacityOptions{Namespace: c.capacityNamespace}
	}
	if c.image != "" {
		o.Placeholder = &syncer.PlaceholderOptions{Image: c.image}
	}
	if c.mapNamespaces {
		o.MapNamespace = func(upper string) string { return upper } // Check asks only whether there is a map.
	}
	switch {
	case o.Owner == "":
		return o, errors.New("--owner is required")
	case (len(o.Nodes) == 0) == (len(o.NodeSelector) == 0):
		return o, errors.New("either --node or --node-label is required, and not both")
	case len(o.Classes) == 0:
		return o, errors.New("--class is required")
	}
	return o, checkNamespace(c.leaseNamespace)
}
