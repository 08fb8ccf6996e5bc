package syncer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/syncer/internal/record"
)

// problems collects what is wrong with a constructor's arguments, so that all of it is reported at once.
type problems []string

func (p *problems) addIf(wrong bool, format string, args ...any) {
	if wrong {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func (p *problems) invalid(option, value string, reasons []string) {
	p.addIf(len(reasons) > 0, "Options.%s: %q is invalid: %s", option, value, strings.Join(reasons, ", "))
}

func (p *problems) cluster(side string, c Cluster) {
	p.addIf(borrow.IsNil(c.Client), "%s.Client is nil", side)
	s := c.InformerSet
	if s == nil {
		p.addIf(borrow.IsNil(c.Informers), "%s.Informers is nil", side)
		return
	}
	p.addIf(!borrow.IsNil(c.Informers), "%[1]s.Informers and %[1]s.InformerSet are both set", side)
	p.addIf(borrow.IsNil(s.Claims), "%s.InformerSet.Claims is nil", side)
	p.addIf(borrow.IsNil(s.Volumes), "%s.InformerSet.Volumes is nil", side)
	p.addIf(borrow.IsNil(s.StorageClasses), "%s.InformerSet.StorageClasses is nil", side)
	p.addIf(borrow.IsNil(s.Namespaces), "%s.InformerSet.Namespaces is nil", side)
	p.addIf(side == "upper" && borrow.IsNil(s.Nodes), "upper.InformerSet.Nodes is nil")
}

func validate(upper, lower Cluster, o Options) error {
	var p problems
	p.cluster("upper", upper)
	p.cluster("lower", lower)
	if len(p) == 0 {
		p.addIf(upper.InformerSet == nil && upper.Informers == lower.Informers, "upper.Informers and lower.Informers are the same factory")
		p.addIf(upper.InformerSet != nil && lower.InformerSet != nil && upper.InformerSet.Claims == lower.InformerSet.Claims,
			"upper.InformerSet and lower.InformerSet have the same informer for claims")
	}

	p.addIf(o.Owner == "", "Options.Owner is empty")
	p.invalid("Owner", o.Owner, validation.IsValidLabelValue(o.Owner))
	p.addIf(len(o.Nodes) == 0 && len(o.NodeSelector) == 0, "Options.Nodes and Options.NodeSelector are both empty")
	p.addIf(len(o.Nodes) > 0 && len(o.NodeSelector) > 0, "Options.Nodes and Options.NodeSelector are both set")
	for _, node := range o.Nodes {
		p.invalid("Nodes", node, validation.IsDNS1123Subdomain(node))
	}
	if _, err := labels.ValidatedSelectorFromSet(o.NodeSelector); err != nil {
		p.addIf(true, "Options.NodeSelector: %v", err)
	}
	p.addIf(len(o.Classes) == 0, "Options.Classes is empty")
	for _, class := range keysAndValues(o.Classes) {
		if class != "" {
			p.invalid("Classes", class, validation.IsDNS1123Subdomain(class))
		}
	}
	for _, class := range keysAndValues(o.AttributeClasses) {
		p.invalid("AttributeClasses", class, validation.IsDNS1123Subdomain(class))
	}
	for _, class := range keysAndValues(o.SnapshotClasses) {
		if _, isUpper := o.SnapshotClasses[class]; isUpper || class != "" {
			p.invalid("SnapshotClasses", class, validation.IsDNS1123Subdomain(class))
		}
	}
	p.addIf(len(o.SnapshotClasses) > 0 && borrow.IsNil(upper.Dynamic), "upper.Dynamic is nil, and Options.SnapshotClasses needs it")
	p.addIf(len(o.SnapshotClasses) > 0 && borrow.IsNil(lower.Dynamic), "lower.Dynamic is nil, and Options.SnapshotClasses needs it")
	if o.Projection != nil {
		for _, driver := range o.Projection.Drivers {
			p.invalid("Projection.Drivers", driver, validation.IsDNS1123Subdomain(strings.ToLower(driver)))
			p.addIf(driver == record.StandInDriver, "Options.Projection.Drivers: %q is the stand-in, which reaches no storage", driver)
		}
	}
	if o.Capacity != nil {
		p.invalid("Capacity.Namespace", o.Capacity.Namespace, validation.IsDNS1123Label(o.Capacity.Namespace))
	}
	p.addIf(o.DeleteOrphansAfter < 0, "Options.DeleteOrphansAfter is negative")
	p.addIf(!(o.MaxOrphanShare >= 0 && o.MaxOrphanShare <= 1), "Options.MaxOrphanShare is not between 0 and 1")
	p.addIf(o.OrphanInterval < 0, "Options.OrphanInterval is negative")
	p.addIf(o.Patience < 0, "Options.Patience is negative")
	p.addIf(o.Workers < 0, "Options.Workers is negative")
	if len(p) > 0 {
		return errors.New("syncer: " + strings.Join(p, "; "))
	}
	return nil
}

func keysAndValues(m map[string]string) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(m)), maps.Values(m))
	slices.Sort(all)
	return slices.Compact(all)
}
