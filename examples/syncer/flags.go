package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

type config struct {
	upperKubeconfig, lowerKubeconfig string
	qps                              float64
	options                          syncer.Options

	leaderElect    bool
	leaseNamespace string

	adopt, retire, reinstate, dropHolder, dryRun bool
	// goneCluster is the holder to drop. Without it, dropHolder is a dry run.
	goneCluster types.UID
}

// parseFlags prints the usage only when asked for it, so that a mistake gets one line.
func parseFlags(args []string, usage io.Writer) (config, error) {
	c := config{options: syncer.Options{Classes: map[string]string{}, AttributeClasses: map[string]string{}, SnapshotClasses: map[string]string{}, NodeSelector: map[string]string{}}}
	var projection syncer.ProjectionOptions
	var project bool
	var copied, skipped keyPatterns

	flags := flag.NewFlagSet("syncer", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.upperKubeconfig, "upper-kubeconfig", "", "kubeconfig `file` of the cluster where users create claims (required)")
	flags.StringVar(&c.lowerKubeconfig, "lower-kubeconfig", "", "kubeconfig `file` of the cluster that has the disks (required)")
	flags.StringVar(&c.options.Owner, "owner", "", "stable `name` that marks what this syncer makes (required)")
	flags.Func("node", "`name` of a virtual node that stands for the lower cluster (repeatable)", appendTo(&c.options.Nodes))
	flags.Func("node-label", "`KEY=VALUE` that the virtual nodes have, instead of --node (repeatable)", addPairTo(c.options.NodeSelector))
	flags.Func("class", "storage class to serve, as `UPPER=LOWER` (repeatable, required)", addPairTo(c.options.Classes))
	flags.Func("attribute-class", "volume attributes class, as `UPPER=LOWER` (repeatable)", addPairTo(c.options.AttributeClasses))
	flags.Func("snapshot-class", "volume snapshot class to serve, as `UPPER=LOWER` (repeatable)", addPairTo(c.options.SnapshotClasses))
	flags.Func("copy-key", "label or annotation `KEY` of another tool that goes down all the same; a final * matches any ending (repeatable)", copied.add)
	flags.Func("skip-key", "label or annotation `KEY` that stays upstairs, whatever --copy-key says; a final * matches any ending (repeatable)", skipped.add)
	flags.Float64Var(&c.qps, "qps", 50, "requests a second to each cluster, in bursts of twice as many")
	flags.BoolVar(&c.leaderElect, "leader-elect", false, "serve only while holding a lease in the upper cluster")
	flags.StringVar(&c.leaseNamespace, "leader-elect-namespace", "tandem", "`namespace` of that lease")
	flags.BoolVar(&c.options.Mirror, "mirror", false, "give upper volumes the lower volume's real source")
	flags.BoolVar(&c.options.DisableLowerFinalizer, "no-lower-finalizer", false, "leave the finalizer off lower claims, so that whoever deletes one may destroy its disk")
	flags.BoolVar(&project, "project", false, "project the shared NFS volumes of pods on the virtual nodes into the lower cluster")
	flags.Func("project-driver", "CSI `driver` whose volumes may be projected too (repeatable, implies --project)", appendTo(&projection.Drivers))
	flags.BoolVar(&c.adopt, "adopt", false, "take over tensile-kube's volumes, then serve")
	flags.BoolVar(&c.retire, "retire", false, "let go of all volumes, keep every disk, and exit")
	flags.BoolVar(&c.reinstate, "reinstate", false, "undo --retire, then serve")
	flags.BoolFunc("drop-holder", "list what upper clusters that are gone still hold, and exit; as --drop-holder=ID, give up that cluster's disks", c.setDropHolder)
	flags.BoolVar(&c.dryRun, "dry-run", false, "with --adopt, --retire, --reinstate or --drop-holder: list what would be done, and exit")
	klog.InitFlags(flags)

	if err := flags.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			flags.SetOutput(usage)
			flags.Usage()
		}
		return c, err
	}
	if project || len(projection.Drivers) > 0 {
		c.options.Projection = &projection
	}
	c.options.CopyKey = func(key string) bool {
		return !skipped.match(key) && (copied.match(key) || syncer.DefaultCopyKey(key))
	}
	switch tasks := c.tasks(); {
	case flags.NArg() > 0 && c.dropHolder && c.goneCluster == "":
		return c, fmt.Errorf("unexpected argument %q: give a cluster's ID as --drop-holder=ID", flags.Arg(0))
	case flags.NArg() > 0:
		return c, fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	case c.upperKubeconfig == "":
		return c, errors.New("--upper-kubeconfig is required")
	case c.lowerKubeconfig == "":
		return c, errors.New("--lower-kubeconfig is required")
	case c.options.Owner == "":
		return c, errors.New("--owner is required")
	case (len(c.options.Nodes) == 0) == (len(c.options.NodeSelector) == 0):
		return c, errors.New("either --node or --node-label is required, and not both")
	case len(c.options.Classes) == 0:
		return c, errors.New("--class is required")
	case !(c.qps > 0 && c.qps <= 1e6):
		return c, errors.New("--qps must be above 0, and a million at most")
	case len(tasks) > 1:
		return c, fmt.Errorf("%s exclude each other", strings.Join(tasks, " and "))
	case c.dryRun && len(tasks) == 0:
		return c, errors.New("--dry-run needs --adopt, --retire, --reinstate or --drop-holder")
	}
	return c, nil
}

// setDropHolder gets "true" for the bare flag.
func (c *config) setDropHolder(value string) error {
	switch {
	case c.dropHolder:
		return errors.New("it takes one cluster at a time")
	case value == "true", value == "false":
		c.dropHolder = value == "true"
	default:
		c.dropHolder, c.goneCluster = true, types.UID(value)
	}
	return nil
}

// tasks returns the flags that ask for more than serving.
func (c *config) tasks() (given []string) {
	for name, set := range map[string]bool{"--adopt": c.adopt, "--retire": c.retire, "--reinstate": c.reinstate, "--drop-holder": c.dropHolder} {
		if set {
			given = append(given, name)
		}
	}
	slices.Sort(given)
	return given
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		*list = append(*list, value)
		return nil
	}
}

func addPairTo(pairs map[string]string) func(string) error {
	return func(pair string) error {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return errors.New("it needs two names with = between them")
		}
		if earlier, given := pairs[key]; given && earlier != value {
			return fmt.Errorf("%q was already given as %q", key, earlier)
		}
		pairs[key] = value
		return nil
	}
}
