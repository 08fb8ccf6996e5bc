package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tandem/tandem/syncer/inspect"
	"github.com/tandem/tandem/syncer/usage"
)

const unknown = "<unknown>"

func dfFlags(flags *flag.FlagSet, s *session) {
	getFlags(flags, s)
	lowerFlags(flags, s)
}

// fullness is a line of df. Its statistics are left out if they are unknown.
type fullness struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Owner     string            `json:"owner,omitempty"`
	Size      resource.Quantity `json:"size"`
	usage.Stats
}

// df prints what it could learn, and then fails if a cluster or a node has not answered.
func df(ctx context.Context, s *session) error {
	if s.claim != "" && s.allNamespaces {
		return errors.New("a claim cannot be looked up by name in all namespaces: use -n")
	}
	upper, err := s.connect(inspect.Upper)
	if err != nil {
		return err
	}
	namespace, err := s.scope()
	if err != nil {
		return err
	}
	claims, err := inspect.Claims(ctx, upper, namespace)
	if err != nil {
		return err
	}
	claims = slices.DeleteFunc(claims, func(c inspect.Claim) bool { return s.claim != "" && c.Name != s.claim })
	if s.claim != "" && len(claims) == 0 {
		return fmt.Errorf("namespace %s has no claim %q that a syncer serves", namespace, s.claim)
	}
	byVolume, readErr := s.readUsage(ctx, claims)
	lines := []fullness{}
	for _, c := range claims {
		lines = append(lines, fullness{c.Namespace, c.Name, c.Owner, c.Size, byVolume[c.UpperVolume]})
	}
	return cmp.Or(s.printFullness(lines), readErr)
}

// readUsage asks each owner's lower cluster once, and goes by the names of the upper volumes.
func (s *session) readUsage(ctx context.Context, claims []inspect.Claim) (map[string]usage.Stats, error) {
	namespaces := map[string]string{} // For each owner, the lower namespace of its claims, or "" if they have several.
	for _, c := range claims {
		switch earlier, seen := namespaces[c.Owner]; {
		case c.State != inspect.Bound && c.State != inspect.Projected:
		case seen && earlier != c.LowerNamespace:
			namespaces[c.Owner] = ""
		default:
			namespaces[c.Owner] = c.LowerNamespace
		}
	}
	byVolume := map[string]usage.Stats{}
	var errs []error
	for owner, namespace := range namespaces {
		disks, err := s.listUsage(ctx, owner, namespace)
		if err != nil {
			errs = append(errs, fmt.Errorf("the lower cluster of %q: %w", owner, err))
		}
		for _, disk := range disks {
			byVolume[disk.Volume] = disk.Stats
		}
	}
	return byVolume, errors.Join(errs...)
}

func (s *session) listUsage(ctx context.Context, owner, namespace string) ([]usage.Disk, error) {
	config, err := s.configOf(owner, s.lower, "--lower")
	if err != nil {
		return nil, err
	}
	lower, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return usage.List(ctx, lower, owner, namespace)
}

// configOf finds an owner's lower cluster: at the address that the flags gave, or else in the context of the owner's name.
func (s *session) configOf(owner string, given address, flagPrefix string) (*rest.Config, error) {
	at := address{cmp.Or(given.kubeconfig, s.upper.kubeconfig), given.context}
	if given == (address{}) {
		at.context = owner
	}
	config, err := at.config().ClientConfig()
	if err != nil && given == (address{}) || clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%w: name it with %[2]s-context or %[2]s-kubeconfig", err, flagPrefix)
	} else if err != nil {
		return nil, err
	}
	config.QPS, config.Burst, config.Timeout = 50, 300, s.timeout
	return config, nil
}

func (s *session) printFullness(lines []fullness) error {
	switch {
	case s.json && s.claim != "":
		return encoder(s.out).Encode(lines[0])
	case s.json:
		return printList(s.out, lines)
	case len(lines) == 0:
		fmt.Fprintln(s.notes, "No served claims found.")
		return nil
	}
	first := 1
	if s.allNamespaces {
		first = 0
	}
	rows := [][]string{[]string{"NAMESPACE", "NAME", "OWNER", "SIZE", "USED", "AVAILABLE", "USE%", "INODES", "IUSE%"}[first:]}
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, l := range lines {
		rows = append(rows, []string{
			l.Namespace, l.Name, cmp.Or(l.Owner, none), l.Size.String(),
			figure(l.UsedBytes, byteSize), figure(l.AvailableBytes, byteSize), share(l.UsedBytes, l.AvailableBytes),
			figure(l.InodesUsed, count), share(l.InodesUsed, l.InodesFree),
		}[first:])
	}
	return printTable(s.out, rows)
}

func figure(value *uint64, format func(int64) string) string {
	if value == nil {
		return unknown
	}
	return format(int64(*value))
}

// share is computed as df does: blocks that are reserved for root do not count, and it is rounded up.
func share(used, free *uint64) string {
	if used == nil || free == nil || *used+*free == 0 {
		return unknown
	}
	return fmt.Sprintf("%.0f%%", math.Ceil(100*float64(*used)/float64(*used+*free)))
}

func byteSize(bytes int64) string {
	size, unit := float64(bytes), ""
	for _, next := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
		if size >= 1024 {
			size, unit = size/1024, next
		}
	}
	if unit == "" {
		return strconv.FormatInt(bytes, 10)
	}
	return fmt.Sprintf("%.1f%s", size, unit)
}
