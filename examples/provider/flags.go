package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
)

type settings struct {
	upperKubeconfig, lowerKubeconfig string
	node                             string
	classes, snapshotClasses         map[string]string
	lowerNamespace                   string
	listen                           string
	maxRetryDelay                    time.Duration
}

func (s settings) mapNamespace(upper string) string { return cmp.Or(s.lowerNamespace, upper) }

func parseFlags() (settings, error) {
	s := settings{classes: map[string]string{}, snapshotClasses: map[string]string{}}
	flag.StringVar(&s.upperKubeconfig, "upper-kubeconfig", "", "`file` for the cluster that gets the virtual node (default: this pod's cluster)")
	flag.StringVar(&s.lowerKubeconfig, "lower-kubeconfig", "", "`file` for the cluster that runs the pods and has the disks (default: this pod's cluster)")
	flag.StringVar(&s.node, "node", "", "`name` of the virtual node, and the owner of all that is made for it")
	flag.Func("class", "storage class to serve, as `UPPER=LOWER` (repeatable)", addClassTo(s.classes))
	flag.Func("snapshot-class", "volume snapshot class to serve, as `UPPER=LOWER` (repeatable)", addClassTo(s.snapshotClasses))
	flag.StringVar(&s.lowerNamespace, "lower-namespace", "", "existing lower `namespace` for all pods and claims (default: create one of the upper name)")
	flag.StringVar(&s.listen, "listen", "", "`address` for /healthz, /readyz and /metrics (default: open no port)")
	flag.DurationVar(&s.maxRetryDelay, "max-retry-delay", 10*time.Second, "longest wait between two tries of a pod")
	klog.InitFlags(nil)
	flag.Parse()

	switch {
	case flag.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case s.upperKubeconfig == s.lowerKubeconfig:
		return s, errors.New("--upper-kubeconfig and --lower-kubeconfig must name two different clusters")
	case s.node == "":
		return s, errors.New("--node is required")
	case len(validation.IsDNS1123Subdomain(s.node)) > 0:
		return s, fmt.Errorf("--node %q is not a valid node name", s.node)
	case len(s.classes) == 0:
		return s, errors.New("--class is required")
	case s.lowerNamespace != "" && len(validation.IsDNS1123Label(s.lowerNamespace)) > 0:
		return s, fmt.Errorf("--lower-namespace %q is not a valid namespace name", s.lowerNamespace)
	case s.maxRetryDelay <= 0:
		return s, errors.New("--max-retry-delay must be positive")
	}
	return s, nil
}

func addClassTo(classes map[string]string) func(string) error {
	return func(value string) error {
		upper, lower, ok := strings.Cut(value, "=")
		if !ok {
			return errors.New("want UPPER=LOWER")
		}
		if _, twice := classes[upper]; twice {
			return fmt.Errorf("upper class %q is given twice", upper)
		}
		classes[upper] = lower
		return nil
	}
}
