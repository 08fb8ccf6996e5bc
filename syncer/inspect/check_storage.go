package inspect

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

const createClassAgain = "Delete the class and create it again, the same but with %s. Existing claims and volumes are not affected."

// servedClasses returns the upper classes in the map that exist.
func (c *checker) servedClasses() []*storagev1.StorageClass {
	return slices.DeleteFunc(c.upper.classes.sorted(), func(class *storagev1.StorageClass) bool {
		_, mapped := c.Syncer.Classes[class.Name]
		return !mapped
	})
}

func (c *checker) checkClasses() {
	for _, name := range slices.Sorted(maps.Keys(c.Syncer.Classes)) {
		mapped := c.Syncer.Classes[name]
		upper, lower := c.upper.classes.named(name), c.lower.classes.named(mapped)
		switch {
		case name == "":
		case upper == nil:
			c.report(SeverityError,
				advise("Create it, with provisioner %s and volumeBindingMode WaitForFirstConsumer.", record.StandInDriver),
				"upper class %s does not exist", name)
		case !record.ForSyncers(upper.Provisioner):
			c.report(SeverityWarning, advise(createClassAgain, "provisioner "+record.StandInDriver),
				"upper class %s names the provisioner %s, which may serve its claims too", name, upper.Provisioner)
		case upper.Provisioner != record.StandInDriver && c.Syncer.Capacity != nil:
			c.report(SeverityError, advise(createClassAgain, "provisioner "+record.StandInDriver),
				"upper class %s names the provisioner %s, so it gets no capacity", name, upper.Provisioner)
		case !plan.ClassWaits(upper):
			c.report(SeverityWarning, advise(createClassAgain, "volumeBindingMode WaitForFirstConsumer"),
				"upper class %s binds at once, so its disks are made before the scheduler has chosen a node or looked at capacity", name)
		}
		switch {
		case mapped == "":
		case lower == nil:
			c.report(SeverityWarning, advise("Map %q to one of the classes that this lists.", name).run(Lower, "get", "storageclasses"),
				"lower class %s does not exist, so only volumes made by hand can serve its claims", mapped)
		case upper != nil && ptr.Deref(upper.AllowVolumeExpansion, false) && !ptr.Deref(lower.AllowVolumeExpansion, false):
			c.report(SeverityWarning, advise("Allow it on the lower class if its driver can resize. Otherwise turn it off above.").
				run(Upper, "patch", "storageclass", name, "-p", `{"allowVolumeExpansion":false}`),
				"upper class %s allows expansion, and lower class %s does not", name, mapped)
		}
	}
}

// checkNodes returns all upper nodes, if it can read them.
func (c *checker) checkNodes(ctx context.Context) []*corev1.Node {
	nodes, err := list[*corev1.Node](ctx, metav1.ListOptions{}, c.clusters[Upper].Client.CoreV1().Nodes().List)
	if !c.readable("the virtual nodes", readError(Upper, err)) {
		return nil
	}
	selector := labels.SelectorFromSet(c.Syncer.NodeSelector)
	var ours, others []*corev1.Node
	for _, node := range nodes.sorted() {
		if slices.Contains(c.Syncer.Nodes, node.Name) || !selector.Empty() && selector.Matches(labels.Set(node.Labels)) {
			ours = append(ours, node)
		} else if node.Labels["type"] != "virtual-kubelet" { // A further virtual node has a syncer of its own.
			others = append(others, node)
		}
	}
	listNodes := advise("Start its provider, or choose one of the nodes that this lists.").run(Upper, "get", "nodes", "--show-labels")
	if !selector.Empty() && len(ours) == 0 {
		c.report(SeverityWarning, listNodes, "no node has the labels %s", selector)
	}
	for _, name := range c.Syncer.Nodes {
		if node := nodes.named(name); node == nil {
			c.report(SeverityWarning, listNodes, "node %s does not exist", name)
		} else if node.Labels[corev1.LabelHostname] == "" {
			c.report(SeverityError, advise("Label it, and have its provider keep that label.").
				run(Upper, "label", "--overwrite", "node", name, corev1.LabelHostname+"="+name),
				"node %s lacks the label %s, which its volumes are pinned by", name, corev1.LabelHostname)
		}
	}
	for _, class := range c.servedClasses() {
		allowed := func(node *corev1.Node) bool { return allows(class, node) }
		fix := advise(createClassAgain, "allowedTopologies that match a label of the virtual nodes")
		switch i := slices.IndexFunc(others, allowed); {
		case !plan.ClassWaits(class):
		case len(ours) > 0 && !slices.ContainsFunc(ours, allowed):
			c.report(SeverityError, fix, "the allowedTopologies of upper class %s match none of this syncer's nodes", class.Name)
		case i >= 0 && len(class.AllowedTopologies) == 0:
			c.report(SeverityWarning, fix,
				"upper class %s lets the scheduler choose node %s, where its claims wait unless another syncer serves that",
				class.Name, others[i].Name)
		}
	}
	return nodes.sorted()
}

func allows(class *storagev1.StorageClass, node *corev1.Node) bool {
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			value, has := node.Labels[r.Key]
			return !has || !slices.Contains(r.Values, value)
		})
	})
}

func (c *checker) checkDriver(ctx context.Context) {
	driver, err := c.clusters[Upper].Client.StorageV1().CSIDrivers().Get(ctx, record.StandInDriver, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		c.report(SeverityError, advise("Create it with kubectl tandem install upper, or from a checkout:").apply(Upper, "upper"),
			"CSIDriver %s does not exist, so pods may wait for an attachment", record.StandInDriver)
		return
	case !c.readable("the CSIDriver and published capacity", readError(Upper, err)):
		return
	case ptr.Deref(driver.Spec.AttachRequired, true):
		c.report(SeverityError, advise("That field cannot be changed. Make the CSIDriver again, which touches no volume.").
			run(Upper, "delete", "csidriver", driver.Name).apply(Upper, "upper"),
			"CSIDriver %s has attachRequired on, so pods may wait for an attachment", driver.Name)
	}
	c.checkCapacity(ctx, ptr.Deref(driver.Spec.StorageCapacity, false))
}

func (c *checker) checkCapacity(ctx context.Context, on bool) {
	owner := c.Syncer.Owner
	published, err := list[*storagev1.CSIStorageCapacity](ctx, metav1.ListOptions{LabelSelector: record.LabelOwner + "=" + owner},
		c.clusters[Upper].Client.StorageV1().CSIStorageCapacities(metav1.NamespaceAll).List)
	if !c.readable("published capacity", readError(Upper, err)) {
		return
	}
	switch {
	case len(published) > 0 && c.Syncer.Capacity == nil:
		c.report(SeverityWarning, advise("Have the syncer publish again, with --publish-capacity. "+
			"Or turn storageCapacity off, and delete the CSIStorageCapacities with the label %s=%s.", record.LabelOwner, owner),
			"%q has published capacity, which these options do not keep up to date", owner)
	case len(published) > 0 && !on:
		c.report(SeverityWarning,
			advise("Once every syncer of this cluster publishes, add --schedule-by-capacity to kubectl tandem install upper, or:").
				apply(Upper, "upper-capacity-on"),
			"%q publishes capacity, which the scheduler ignores: CSIDriver %s has storageCapacity off", owner, record.StandInDriver)
	}
	for _, class := range c.servedClasses() {
		shown := slices.ContainsFunc(published.sorted(),
			func(p *storagev1.CSIStorageCapacity) bool { return p.StorageClassName == class.Name })
		if !on || shown || class.Provisioner != record.StandInDriver || !plan.ClassWaits(class) {
			continue
		}
		const problem = "the CSIDriver has storageCapacity on, and %q has published none for class %s, " +
			"so no new claim of it is scheduled to its nodes"
		if c.Syncer.Capacity != nil {
			c.report(SeverityWarning, advise("Start the syncer. If it runs, see its warnings.").
				run(Upper, "get", "events", "-n", "default", "--field-selector", "involvedObject.kind=CSIDriver"),
				problem, owner, class.Name)
		} else {
			c.report(SeverityError, advise("Have the syncer publish, with --publish-capacity. "+
				"Or turn storageCapacity off, for every syncer of this cluster.").
				run(Upper, "patch", "csidriver", record.StandInDriver, "-p", `{"spec":{"storageCapacity":false}}`),
				problem, owner, class.Name)
		}
	}
}

func (c *checker) checkSnapshotClasses(ctx context.Context) {
	if len(c.Syncer.SnapshotClasses) == 0 {
		return
	}
	for _, side := range []Side{Upper, Lower} {
		classes, err := list[untyped](ctx, metav1.ListOptions{},
			c.clusters[side].Dynamic.Resource(snapshotResource("volumesnapshotclasses")).List)
		if apierrors.IsNotFound(err) {
			c.report(SeverityError, advise("Install the CRDs and the snapshot-controller of kubernetes-csi/external-snapshotter there."),
				"the %s cluster has no snapshot CRDs", side)
			continue
		} else if !c.readable("snapshot classes", readError(side, err)) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(c.Syncer.SnapshotClasses)) {
			switch upper, mapped := classes.named(name), c.Syncer.SnapshotClasses[name]; {
			case side == Lower && mapped != "" && classes.named(mapped) == nil:
				c.report(SeverityError, advise("Map %q to one of the classes that this lists.", name).
					run(Lower, "get", "volumesnapshotclasses"), "lower snapshot class %s does not exist", mapped)
			case side == Lower:
			case upper == nil:
				c.report(SeverityError, advise("Create it, with driver %s.", record.StandInDriver),
					"upper snapshot class %s does not exist", name)
			case field(upper, "driver") != record.StandInDriver:
				c.report(SeverityError, advise("Use a snapshot class whose driver is %s.", record.StandInDriver),
					"upper snapshot class %s names the driver %s", name, field(upper, "driver"))
			}
		}
	}
}
