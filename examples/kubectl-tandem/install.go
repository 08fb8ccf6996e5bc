package main

import (
	"context"
	"errors"
	"flag"
	"strings"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer"
)

// The namespace and the service account that the manifests create in each cluster.
const (
	installNamespace = "tandem"
	installAccount   = "syncer"
)

const installParts = `PART is one of:
  lower        The account and its permissions, for the lower cluster.
  credential   A Secret for the upper cluster, with a new token of that account. Only this part contacts a cluster.
  upper        The account, the CSIDriver, the classes and the Deployment, for the upper cluster.
  trial        A PVC and a pod on the virtual node, for the upper cluster, to see it work.
`

// installing has the flags that only install takes.
type installing struct {
	image                                       string
	classNodes                                  map[string]string
	noClasses, noDeployment, scheduleByCapacity bool

	to, lowerServer string
	tokenDuration   time.Duration
}

func installFlags(flags *flag.FlagSet, s *session) {
	lowerFlags(flags, s)
	s.syncer.addFlags(flags)
	i := &s.install
	flags.StringVar(&i.image, "image", "", "upper: the syncer's `image` (required)")
	flags.Func("class-nodes", "upper: `KEY=VALUE` of all virtual nodes that serve the classes, if other syncers share them (repeatable)",
		addPairTo(&i.classNodes))
	flags.BoolVar(&i.noClasses, "no-classes", false, "upper: print no storage or snapshot class")
	flags.BoolVar(&i.noDeployment, "no-deployment", false, "upper: print no Deployment, for a host that embeds the syncer")
	flags.BoolVar(&i.scheduleByCapacity, "schedule-by-capacity", false,
		"upper: have the scheduler read published capacity; give it once every syncer of the cluster publishes")
	flags.StringVar(&i.to, "to", "", "credential: the `file` to write, or - for standard output (required)")
	flags.StringVar(&i.lowerServer, "lower-server", "", "credential: `URL` of the lower API server as upper pods reach it (default: yours)")
	flags.DurationVar(&i.tokenDuration, "token-duration", 365*24*time.Hour, "credential: how long the token is to last")
}

func install(ctx context.Context, s *session) error {
	var build func(*session) (manifest, error)
	switch s.argument {
	case "credential":
		return writeCredential(ctx, s)
	case "lower":
		build = lowerManifest
	case "upper":
		build = upperManifest
	case "trial":
		build = trialManifest
	default:
		return errors.New("install needs one of lower, credential, upper and trial: see kubectl tandem install --help")
	}
	if s.install.to != "" {
		return errors.New("--to is only for the credential: redirect the output instead")
	}
	m, err := build(s)
	if err != nil {
		return err
	}
	return m.print(s.out, s.json)
}

func lowerManifest(s *session) (manifest, error) {
	names := []string{"lower"}
	if s.syncer.project {
		names = append(names, "lower-projection")
	}
	if s.syncer.publishCapacity {
		names = append(names, "lower-capacity")
	}
	if len(s.syncer.options.SnapshotClasses) > 0 {
		names = append(names, "lower-snapshots")
	}
	return load(names...)
}

// validOptions has syncer.New judge the flags now, rather than in a pod that fails to start. It sends no request.
func validOptions(s *session) (syncer.Options, error) {
	options, err := s.syncer.resolve()
	if err != nil {
		return options, err
	}
	var clusters [2]syncer.Cluster
	for i := range clusters {
		if clusters[i], err = clientsFor(&rest.Config{}); err != nil {
			return options, err
		}
		clusters[i].Informers = informers.NewSharedInformerFactory(clusters[i].Client, 0)
	}
	_, err = syncer.New(clusters[0], clusters[1], options)
	return options, err
}

// suffixFor ends the names of one syncer's Deployment and Secret. It folds the owner as examples/syncer does for its lease.
func suffixFor(owner string) string {
	return "-" + strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(owner))
}

func labelsFor(owner string) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "tandem-syncer", "app.kubernetes.io/instance": owner}
}
