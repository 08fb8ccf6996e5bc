package syncer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/finalizer"
	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Options configure a Syncer. Owner, Classes and one of Nodes and NodeSelector are required.
//
// ServeNamespace, MapNamespace and CopyKey are called often, also from event handlers. They must not block, and must
// give the same answer for the life of the Syncer.
type Options struct {
	// Owner marks what this syncer makes, in both clusters. It must be a valid label value, stay the same across
	// restarts, and be used for one pair of clusters only.
	Owner string

	// Nodes names the virtual nodes that stand for the lower cluster. A volume is pinned for good to the nodes that
	// were named when it was made.
	Nodes []string

	// NodeSelector chooses the virtual nodes by label instead, so that nodes added later can use existing volumes.
	NodeSelector map[string]string

	// Classes maps the upper storage classes to serve to lower ones. "" stands for storageClassName: "" on either
	// side. A change affects new claims only.
	Classes map[string]string

	// AttributeClasses maps upper VolumeAttributesClasses to lower ones. One that is not listed is refused.
	AttributeClasses map[string]string

	// SnapshotClasses maps upper VolumeSnapshotClasses, whose driver is StandInDriver, to lower ones. With any, the
	// syncer takes and restores snapshots of the claims that it serves, and both clusters need Cluster.Dynamic.
	// The lower class "" leaves the choice to the lower cluster, which takes the default of each disk's driver.
	SnapshotClasses map[string]string

	// ServeNamespace says whether to take on new claims in an upper namespace. The default is all but kube-system.
	ServeNamespace func(upper string) bool

	// MapNamespace gives the lower namespace for an upper one. The default keeps the name. Where the name changes,
	// lower claims get a suffix, so that several upper namespaces can share a lower one.
	MapNamespace func(upper string) string

	// DisableNamespaceCreation makes a claim wait for a missing lower namespace. By default the syncer creates it.
	// It never deletes a namespace.
	DisableNamespaceCreation bool

	// CopyKey says whether a label or annotation of an upper claim goes down. The default is DefaultCopyKey. Keys
	// that belong to Kubernetes' volume machinery or to this library never cross.
	CopyKey func(key string) bool

	// MapDataSource translates a data source into its lower counterpart, unless it is a claim, or one of the
	// syncer's own snapshots, in the same namespace. An error is shown on the claim, and the call is retried with backoff.
	// The hook must not change claim, and it alone decides whether a reference to another namespace is allowed.
	// Its context ends after 30 seconds. The default refuses other snapshots, and leaves other kinds to a populator upstairs.
	MapDataSource func(ctx context.Context, claim *corev1.PersistentVolumeClaim,
		source corev1.TypedObjectReference) (corev1.TypedObjectReference, error)

	// Mirror gives upper volumes the lower volume's source, mount options and labels instead of a stand-in, where the
	// disk exists first. A driver upstairs that serves such a source can then reach the disk.
	Mirror bool

	// Projection lets pods use upper claims that are already bound to network storage. The default, nil, refuses them.
	Projection *ProjectionOptions

	// Capacity tells the upper scheduler how much room the lower cluster has. The default, nil, does not.
	Capacity *CapacityOptions

	// Placeholder has empty claims wait for their disks too, as those with a data source always do. With the default, nil,
	// an empty claim whose lower class is WaitForFirstConsumer is Bound at once, and its pod stays with this lower cluster even
	// if no disk can be made there.
	Placeholder *PlaceholderOptions

	// DisableLowerFinalizer leaves our finalizer off new lower claims, for a lower cluster whose policy forbids it.
	// Whoever deletes such a claim destroys its disk, unless the policy is Retain.
	DisableLowerFinalizer bool

	// DeleteOrphansAfter is how long a lower claim must have been an orphan before it is deleted. The time starts
	// anew whenever MaxOrphanShare, an offer or an upper object keeps it. The default, zero, only reports orphans.
	DeleteOrphansAfter time.Duration

	// MaxOrphanShare stops the deletion of orphans while more than this share of our lower claims are orphans, which
	// points at the upper cluster rather than at them. It is between 0 and 1, and the default is 0.25.
	MaxOrphanShare float64

	// OrphanInterval is the time between two looks at the orphans. The default is one minute.
	OrphanInterval time.Duration

	// Patience is how long a claim waits for the lower cluster before an Event says so and, if provisioning is
	// failing, the scheduler is asked to choose again. It doubles with each such attempt. The default is 15 seconds.
	Patience time.Duration

	// Workers is the number of claims served at once. The default is 8.
	Workers int

	// Recorder records Events in the upper cluster, as client-go's record.EventRecorder does. The default writes them
	// through the upper client.
	Recorder finalizer.Recorder

	// Clock measures waits and grace periods. The default is the real clock.
	Clock clock.WithTicker
}

// ProjectionOptions say which upper volumes can be reached from the lower cluster too. NFS volumes always can.
type ProjectionOptions struct {
	// Drivers lists the CSI drivers that run in both clusters and reach the same storage.
	Drivers []string

	// MapSecret gives the lower secret for one that an upper volume refers to. Secrets are never copied. The hook
	// must not change volume, and its context ends after 30 seconds. The default refuses volumes that refer to a secret.
	MapSecret func(ctx context.Context, volume *corev1.PersistentVolume, secret corev1.SecretReference) (corev1.SecretReference, error)
}

// DefaultCopyKey lets every key go down but those by which Helm, Argo CD, Flux, kapp, Velero or KubeVirt's CDI own,
// prune, skip or fill a claim. With them, the same tool in the lower cluster would take the lower claim for its own.
// It also keeps back the keys by which a known storage driver clones, imports or shares another volume.
func DefaultCopyKey(key string) bool { return !record.OfAnotherTool(key) }

// withDefaults also copies the maps and slices, which the host may go on to change.
func (o Options) withDefaults() Options {
	o.Nodes = slices.Clone(o.Nodes)
	o.NodeSelector = maps.Clone(o.NodeSelector)
	o.Classes = maps.Clone(o.Classes)
	o.AttributeClasses = maps.Clone(o.AttributeClasses)
	o.SnapshotClasses = maps.Clone(o.SnapshotClasses)
	if p := o.Projection; p != nil {
		o.Projection = &ProjectionOptions{Drivers: slices.Clone(p.Drivers), MapSecret: p.MapSecret}
	}
	if o.ServeNamespace == nil {
		o.ServeNamespace = func(upper string) bool { return upper != metav1.NamespaceSystem }
	}
	if o.MapNamespace == nil {
		o.MapNamespace = func(upper string) string { return upper }
	}
	if o.CopyKey == nil {
		o.CopyKey = DefaultCopyKey
	}
	o.MaxOrphanShare = cmp.Or(o.MaxOrphanShare, 0.25)
	o.OrphanInterval = cmp.Or(o.OrphanInterval, time.Minute)
	o.Patience = cmp.Or(o.Patience, 15*time.Second)
	o.Workers = cmp.Or(o.Workers, 8)
	if borrow.IsNil(o.Recorder) {
		o.Recorder = nil
	}
	if borrow.IsNil(o.Clock) {
		o.Clock = clock.RealClock{}
	}
	return o
}
