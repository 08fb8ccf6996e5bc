package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

type config struct {
	upperKubeconfig, lowerKubeconfig string
	qps                              float64
	options                          syncer.Options

	listen      string
	showVersion bool

	leaderElect    bool
	leaseNamespace string

	adopt, retire, reinstate, dropHolder, dryRun, lowerIsGone bool
	// goneCluster is the holder to drop. Without it, dropHolder is a dry run.
	goneCluster types.UID
	// destroyDisks asks for the list of its disks to destroy, and destroyCode confirms that list.
	destroyDisks bool
	destroyCode  string
}

// parseFlags prints the usage only when asked for it, so that a mistake gets one line.
func parseFlags(args []string, usage io.Writer) (config, error) {
	c := config{options: syncer.Options{Classes: map[string]string{}, AttributeClasses: map[string]string{}, SnapshotClasses: map[string]string{}, NodeSelector: map[string]string{}}}
	var projection syncer.ProjectionOptions
	var capacity syncer.CapacityOptions
	var project, publishCapacity bool
	served := namespaces{mapped: map[string]string{}}
	var copied, skipped keyPatterns

	flags := flag.NewFlagSet("syncer", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.upperKubeconfig, "upper-kubeconfig", "", "kubeconfig `file` of the cluster where users create claims (default: the one that this pod runs in)")
	flags.StringVar(&c.lowerKubeconfig, "lower-kubeconfig", "", "kubeconfig `file` of the cluster that has the disks (default: the one that this pod runs in)")
	flags.StringVar(&c.options.Owner, "owner", "", "stable `name` that marks what this syncer makes (required)")
	flags.Func("node", "`name` of a virtual node that stands for the lower cluster (repeatable)", appendTo(&c.options.Nodes))
	flags.Func("node-label", "`KEY=VALUE` that the virtual nodes have, instead of --node (repeatable)", addPairTo(c.options.NodeSelector))
	flags.Func("class", "storage class to serve, as `UPPER=LOWER` (repeatable, required)", addPairTo(c.options.Classes))
	flags.Func("attribute-class", "volume attributes class, as `UPPER=LOWER` (repeatable)", addPairTo(c.options.AttributeClasses))
	flags.Func("snapshot-class", "volume snapshot class to serve, as `UPPER=LOWER` (repeatable)", addPairTo(c.options.SnapshotClasses))
	flags.Func("copy-key", "label or annotation `KEY` of another tool that goes down all the same; a final * matches any ending (repeatable)", copied.add)
	flags.Func("skip-key", "label or annotation `KEY` that stays upstairs, whatever --copy-key says; a final * matches any ending (repeatable)", skipped.add)
	flags.Func("namespace", "serve new claims only in this upper `namespace` (repeatable; default: all but kube-system)", appendTo(&served.only))
	flags.Func("skip-namespace", "serve no new claims in this upper `namespace` (repeatable)", appendTo(&served.skipped))
	flags.Func("map-namespace", "lower namespace for an upper one, as `UPPER=LOWER`; * stands for all other upper ones (repeatable)", addPairTo(served.mapped))
	flags.BoolVar(&c.options.DisableNamespaceCreation, "no-create-namespaces", false, "have a claim wait for a missing lower namespace")
	flags.DurationVar(&c.options.DeleteOrphansAfter, "delete-orphans-after", 0, "delete a lower claim, and with it its data, once it has been an orphan this long (default: only report it)")
	flags.Float64Var(&c.options.MaxOrphanShare, "max-orphan-share", 0.25, "delete no orphan while more than this share of the lower claims are orphans")
	flags.DurationVar(&c.options.OrphanInterval, "orphan-interval", time.Minute, "time between two looks at the orphans")
	flags.DurationVar(&c.options.Patience, "patience", 15*time.Second, "how long a claim waits for the lower cluster before an Event says so, or the scheduler chooses again")
	flags.IntVar(&c.options.Workers, "workers", 8, "number of claims served at once")
	flags.StringVar(&c.listen, "listen", "", "`address` for /healthz, /readyz and /metrics (default: open no port)")
	flags.BoolVar(&c.showVersion, "version", false, "print the version, and exit")
	flags.Float64Var(&c.qps, "qps", 50, "requests a second to each cluster, in bursts of twice as many")
	flags.BoolVar(&c.leaderElect, "leader-elect", false, "serve only while holding a lease in the upper cluster")
	flags.StringVar(&c.leaseNamespace, "leader-elect-namespace", "tandem", "`namespace` of that lease")
	flags.BoolVar(&c.options.Mirror, "mirror", false, "give upper volumes the lower volume's real source")
	flags.BoolVar(&c.options.DisableLowerFinalizer, "no-lower-finalizer", false, "leave the finalizer off lower claims, so that whoever deletes one may destroy its disk")
	flags.BoolVar(&project, "project", false, "project the shared NFS volumes of pods on the virtual nodes into the lower cluster")
	flags.Func("project-driver", "CSI `driver` whose volumes may be projected too (repeatable, implies --project)", appendTo(&projection.Drivers))
	flags.BoolVar(&publishCapacity, "publish-capacity", false, "tell the upper scheduler how much room the lower cluster has")
	flags.StringVar(&capacity.Namespace, "capacity-namespace", "tandem", "upper `namespace` to publish that in")
	flags.Func("placeholder-image", "have disks made before their claims are Bound, by lower pods with this `image`, which need never start", func(image string) error {
		if image == "" {
			return errors.New("Placeholder.Image is empty: name an image")
		}
		c.options.Placeholder = &syncer.PlaceholderOptions{Image: image}
		return nil
	})
	flags.BoolVar(&c.adopt, "adopt", false, "take over tensile-kube's volumes, then serve")
	flags.BoolVar(&c.retire, "retire", false, "let go of all volumes, keep every disk, and exit")
	flags.BoolVar(&c.lowerIsGone, "lower-cluster-is-gone", false, "with --retire: take the finalizer off the upper volumes even if the lower cluster does not answer")
	flags.BoolVar(&c.reinstate, "reinstate", false, "undo --retire, then serve")
	flags.BoolFunc("drop-holder", "list what other upper clusters hold, and exit; as --drop-holder=ID, let go of one that is gone, and keep its disks", c.setDropHolder)
	flags.BoolFunc("destroy-disks", "with --drop-holder=ID: list the disks to DESTROY, with a code; as --destroy-disks=CODE, destroy them", c.setDestroyDisks)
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
	if publishCapacity {
		c.options.Capacity = &capacity
	}
	c.options.CopyKey = func(key string) bool {
		return !skipped.match(key) && (copied.match(key) || syncer.DefaultCopyKey(key))
	}
	if c.showVersion {
		return c, nil
	}
	err := cmp.Or(c.validate(flags), served.applyTo(&c.options))
	return c, err
}

// validate refuses a zero where the library would take it for its default.
func (c *config) validate(flags *flag.FlagSet) error {
	switch tasks := c.tasks(); {
	case flags.NArg() > 0 && c.dropHolder && c.goneCluster == "":
		return fmt.Errorf("unexpected argument %q: give a cluster's ID as --drop-holder=ID", flags.Arg(0))
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	case c.upperKubeconfig == "" && c.lowerKubeconfig == "":
		return errors.New("--upper-kubeconfig and --lower-kubeconfig are required: in a pod, leave out the one of its own cluster")
	case c.options.Owner == "":
		return errors.New("--owner is required")
	case (len(c.options.Nodes) == 0) == (len(c.options.NodeSelector) == 0):
		return errors.New("either --node or --node-label is required, and not both")
	case len(c.options.Classes) == 0:
		return errors.New("--class is required")
	case !(c.qps > 0 && c.qps <= 1e6):
		return errors.New("--qps must be above 0, and a million at most")
	case c.options.DeleteOrphansAfter < 0:
		return errors.New("--delete-orphans-after must not be negative")
	case !(c.options.MaxOrphanShare > 0 && c.options.MaxOrphanShare <= 1):
		return errors.New("--max-orphan-share must be above 0, and 1 at most")
	case c.options.OrphanInterval <= 0:
		return errors.New("--orphan-interval must be above 0")
	case c.options.Patience <= 0:
		return errors.New("--patience must be above 0")
	case c.options.Workers < 1 || c.options.Workers > 1000:
		return errors.New("--workers must be from 1 to 1000")
	case c.destroyDisks && c.goneCluster == "":
		return errors.New("--destroy-disks needs --drop-holder=ID")
	case c.lowerIsGone && !c.retire:
		return errors.New("--lower-cluster-is-gone needs --retire")
	case len(tasks) > 1:
		return fmt.Errorf("%s exclude each other", strings.Join(tasks, " and "))
	case c.dryRun && len(tasks) == 0:
		return errors.New("--dry-run needs --adopt, --retire, --reinstate or --drop-holder")
	}
	return nil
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

// setDestroyDisks gets "true" for the bare flag, which is no list's code.
func (c *config) setDestroyDisks(value string) error {
	c.destroyDisks, c.destroyCode = value != "false", value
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
