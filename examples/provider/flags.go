package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
)

type settings struct {
	upperKubeconfig, lowerKubeconfig      string
	node                                  string
	classes, snapshotClasses              map[string]string
	lowerNamespace                        string
	listen                                string
	kubeletAddress                        netip.AddrPort
	clientCAFile, tlsCertFile, tlsKeyFile string
	publishCapacity                       bool
	capacityNamespace, placeholderImage   string
	os, arch                              string
	maxRetryDelay, checkInterval          time.Duration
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
	flag.BoolVar(&s.publishCapacity, "publish-capacity", false, "tell the upper scheduler how much room the lower cluster has")
	flag.StringVar(&s.capacityNamespace, "capacity-namespace", "tandem", "upper `namespace` to publish it in")
	flag.StringVar(&s.placeholderImage, "placeholder-image", "",
		"have empty claims wait for their disks too, which placeholders with this `image` get made")
	flag.StringVar(&s.listen, "listen", "", "`address` for /healthz, /readyz and /metrics (default: open no port)")
	flag.TextVar(&s.kubeletAddress, "kubelet-address", netip.AddrPort{},
		"`IP:PORT` at which the upper API server gets logs and exec (default: open no port)")
	flag.StringVar(&s.clientCAFile, "client-ca-file", "", "`file` with the authority of the upper API server's kubelet client certificate")
	flag.StringVar(&s.tlsCertFile, "tls-cert-file", "", "`file` with the certificate for --kubelet-address (default: a self-signed one)")
	flag.StringVar(&s.tlsKeyFile, "tls-private-key-file", "", "`file` with the key of --tls-cert-file")
	flag.DurationVar(&s.maxRetryDelay, "max-retry-delay", 10*time.Second, "longest wait between two tries of a pod")
	flag.DurationVar(&s.checkInterval, "check-interval", 10*time.Second, "how often to check that both clusters answer")
	flag.StringVar(&s.os, "os", "linux", "operating `system` of the lower cluster's nodes")
	flag.StringVar(&s.arch, "arch", runtime.GOARCH, "`architecture` of the lower cluster's nodes")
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
	case s.kubeletAddress.Addr().IsUnspecified():
		return s, errors.New("--kubelet-address must have an IP that the upper API server can reach, such as this pod's")
	case s.kubeletAddress.IsValid() != (s.clientCAFile != ""):
		return s, errors.New("--kubelet-address and --client-ca-file need each other")
	case (s.tlsCertFile != "") != (s.tlsKeyFile != ""):
		return s, errors.New("--tls-cert-file and --tls-private-key-file need each other")
	case s.tlsCertFile != "" && !s.kubeletAddress.IsValid():
		return s, errors.New("--tls-cert-file needs --kubelet-address")
	case s.maxRetryDelay <= 0:
		return s, errors.New("--max-retry-delay must be positive")
	case s.checkInterval <= 0:
		return s, errors.New("--check-interval must be positive")
	case len(validation.IsDNS1123Label(s.os)) > 0:
		return s, fmt.Errorf("--os %q is not an operating system, such as linux", s.os)
	case len(validation.IsDNS1123Label(s.arch)) > 0:
		return s, fmt.Errorf("--arch %q is not an architecture, such as amd64", s.arch)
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
