package move

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// lowerCluster is the source or the target. It has no client until it is connected.
type lowerCluster struct {
	Lower
	owner  string
	config *rest.Config
	client kubernetes.Interface
}

func (c *lowerCluster) String() string { return fmt.Sprintf("the lower cluster of %q", c.owner) }

func (r *run) chooseClusters() {
	r.source, r.target = &lowerCluster{Lower: r.options.Source, owner: r.From}, &lowerCluster{Lower: r.options.Target, owner: r.To}
}

// connect also sees that this is the right cluster, by the Lease that its syncer keeps there.
func (r *run) connect(ctx context.Context, c *lowerCluster) error {
	if c.client != nil {
		return nil
	}
	name, err := r.syncerLeaseName(ctx, "lower", c.owner)
	if err != nil {
		return err
	}
	config, err := c.Config(c.owner)
	if err != nil {
		return fmt.Errorf("%s: %w", c, err)
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("%s: %w", c, err)
	}
	switch lease, err := orNil(client.CoordinationV1().Leases(metav1.NamespacePublic).Get(ctx, name, metav1.GetOptions{})); {
	case err != nil:
		return fmt.Errorf("%s: %w", c, err)
	case lease == nil:
		return fmt.Errorf("%s is not %s, whose syncer keeps the Lease kube-public/%s there: choose the right cluster", config.Host, c, name)
	}
	c.config, c.client = config, client
	return nil
}

func (r *run) syncerLeaseName(ctx context.Context, side, owner string) (string, error) {
	system, err := r.upper.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return record.LeaseName(side, owner, system.UID), nil
}

// claim returns nil for a lower claim that does not exist.
func (c *lowerCluster) claim(ctx context.Context, name cache.ObjectName) (*pvc, error) {
	claim, err := orNil(c.client.CoreV1().PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c, err)
	}
	return claim, nil
}

// diskOf reads an upper volume's disk live, and fails if that is not there. The upper volume alone proves nothing: it looks
// the same when its lower cluster, or the syncer that would mark it lost, is gone for good.
func (r *run) diskOf(ctx context.Context, in *lowerCluster, name string) (*pv, error) {
	volume, err := r.volume(ctx, name)
	if err = errors.Join(err, r.connect(ctx, in)); err != nil {
		return nil, err
	}
	if stored := r.records.OwnUpperVolume(volume, in.owner); stored != nil && intact(volume) {
		named := fields.OneTermEqualSelector("metadata.name", stored.LowerVolume.Name)
		all, err := in.client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{FieldSelector: named.String()})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in, err)
		}
		for _, disk := range all.Items {
			if disk.UID == stored.LowerVolume.UID && !record.Terminating(&disk) {
				return &disk, nil
			}
		}
	}
	return nil, fmt.Errorf("%s does not have the disk of volume %s", in, name)
}
