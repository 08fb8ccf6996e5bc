package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
)

// checked are the flags of examples/syncer that bear on what the clusters must have.
type checked struct {
	options                                              syncer.Options
	account, leaseNamespace, capacityNamespace, image    string
	leaderElect, project, publishCapacity, mapNamespaces bool
}

func checkFlags(flags *flag.FlagSet, s *session) {
	lowerFlags(flags, s)
	c, o := &s.check, &s.check.options
	flags.StringVar(&c.account, "account", "tandem/syncer", "service account whose permissions are checked, as `NAMESPACE/NAME`; if empty, those of the kubeconfigs")
	flags.StringVar(&o.Owner, "owner", "", "the syncer's `name` (required)")
	flags.Func("node", "`name` of a virtual node (repeatable)", appendTo(&o.Nodes))
	flags.Func("node-label", "`KEY=VALUE` that the virtual nodes have, instead of --node (repeatable)", addPairTo(&o.NodeSelector))
	flags.Func("class", "storage class to serve, as `UPPER=LOWER` (repeatable, required)", addPairTo(&o.Classes))
	flags.Func("snapshot-class", "volume snapshot class to serve, as `UPPER=LOWER` (repeatable)", addPairTo(&o.SnapshotClasses))
	flags.BoolVar(&c.leaderElect, "leader-elect", false, "the syncer holds a lease")
	flags.StringVar(&c.leaseNamespace, "leader-elect-namespace", "tandem", "`namespace` of that lease")
	flags.BoolVar(&c.project, "project", false, "the syncer projects shared volumes")
	flags.Func("project-driver", "CSI `driver` whose volumes it projects (implies --project)", func(string) error { c.project = true; return nil })
	flags.BoolVar(&c.publishCapacity, "publish-capacity", false, "the syncer publishes capacity")
	flags.StringVar(&c.capacityNamespace, "capacity-namespace", "tandem", "upper `namespace` that it publishes in")
	flags.StringVar(&c.image, "placeholder-image", "", "`image` of its placeholders")
	flags.Func("map-namespace", "it maps a namespace, as `UPPER=LOWER`", func(string) error { c.mapNamespaces = true; return nil })
	flags.BoolVar(&o.DisableNamespaceCreation, "no-create-namespaces", false, "it creates no lower namespace")
}

func (c *checked) resolve() (inspect.CheckOptions, error) {
	all := inspect.CheckOptions{Syncer: c.options, WatchesPods: c.project}
	o := &all.Syncer
	if c.leaderElect {
		all.LeaseNamespace = c.leaseNamespace
	}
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
	var err error
	switch all.Account, err = cache.ParseObjectName(c.account); {
	case err != nil || c.account != "" && (all.Account.Namespace == "" || all.Account.Name == ""):
		return all, errors.New("--account needs NAMESPACE/NAME")
	case o.Owner == "":
		return all, errors.New("--owner is required")
	case (len(o.Nodes) == 0) == (len(o.NodeSelector) == 0):
		return all, errors.New("either --node or --node-label is required, and not both")
	case len(o.Classes) == 0:
		return all, errors.New("--class is required")
	}
	return all, nil
}

// check fails if a finding is an error, so that a script can stop there.
func check(ctx context.Context, s *session) error {
	options, err := s.check.resolve()
	if err != nil {
		return err
	}
	upper, lower, err := s.connectBoth()
	if err != nil {
		return err
	}
	findings, err := inspect.Check(ctx, upper, lower, options)
	if err != nil {
		return err
	}
	switch {
	case s.json:
		if err := printList(s.out, findings); err != nil {
			return err
		}
	case len(findings) == 0:
		fmt.Fprintln(s.out, "No problems found.")
	default:
		for _, f := range findings {
			fmt.Fprintf(s.out, "%s: %s\n", f.Severity, printable(f.Problem))
			s.printAdvice("  Fix: ", f.Fix)
		}
	}
	if failed := slices.DeleteFunc(findings, func(f inspect.Finding) bool { return f.Severity != inspect.SeverityError }); len(failed) > 0 {
		return errors.New("findings that keep claims from being served: " + strconv.Itoa(len(failed)))
	}
	return nil
}
