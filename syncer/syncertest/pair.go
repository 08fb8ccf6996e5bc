package syncertest

import (
	"context"
	"fmt"
	"net"
	"slices"
	"syscall"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/informers"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// Options say when the StorageClasses of each cluster bind. The default is Immediate, as in Kubernetes.
type Options struct {
	UpperBinding, LowerBinding storagev1.VolumeBindingMode
}

// Pair is an upper and a lower cluster. Its methods are safe for concurrent use.
type Pair struct {
	// Upper and Lower are for syncer.New. The test uses their clients too, and starts their informer factories.
	Upper, Lower syncer.Cluster

	upperClient, lowerClient *fakecluster.Client
	lower                    *fakecluster.Cluster
}

// Start returns two clusters that run until ctx ends. They have what served names: the virtual nodes, the storage and snapshot
// classes on both sides, and the namespace for capacity. The classes have the policy Delete, and allow expansion. With a
// NodeSelector there is one virtual node, named "virtual". The lower cluster has one node, named "lower".
//
// Start does not check served, which is for syncer.New to do.
func Start(ctx context.Context, served syncer.Options, options Options) (*Pair, error) {
	for _, mode := range []storagev1.VolumeBindingMode{options.UpperBinding, options.LowerBinding} {
		if mode != "" && mode != storagev1.VolumeBindingImmediate && mode != storagev1.VolumeBindingWaitForFirstConsumer {
			return nil, fmt.Errorf("syncertest: the binding mode %q is neither Immediate nor WaitForFirstConsumer", mode)
		}
	}
	upper := fakecluster.New(fakecluster.Options{})
	lower := fakecluster.New(fakecluster.Options{Provisioners: []string{lowerDriver}})
	p := &Pair{upperClient: upper.Client("host"), lowerClient: lower.Client("host"), lower: lower}
	p.Upper, p.Lower = connect(p.upperClient), connect(p.lowerClient)
	if err := furnishUpper(ctx, p.Upper, served, options.UpperBinding); err != nil {
		return nil, fmt.Errorf("syncertest: the upper cluster: %w", err)
	}
	if err := furnishLower(ctx, p.Lower, served, options.LowerBinding); err != nil {
		return nil, fmt.Errorf("syncertest: the lower cluster: %w", err)
	}
	for _, cluster := range []*fakecluster.Cluster{upper, lower} {
		go func() { _ = cluster.Run(ctx) }() // It only ever returns nil.
	}
	watchPods(ctx, upper, scheduler{nodes: slices.Clone(virtualNodes(served))}.schedule)
	watchPods(ctx, lower, scheduler{nodes: []string{lowerNode}}.schedule)
	watchPods(ctx, lower, playKubelet)
	return p, nil
}

func connect(client *fakecluster.Client) syncer.Cluster {
	return syncer.Cluster{Client: client, Dynamic: client.Dynamic(), Informers: informers.NewSharedInformerFactory(client, 0)}
}

// FailProvisioning keeps the lower cluster from making disks. Each lower PVC that needs one gets a ProvisioningFailed Event with
// the text of err. A nil error ends that, and the PVCs that wait get their disks.
func (p *Pair) FailProvisioning(err error) { p.lower.FailProvisioning(err) }

// SetUpperDown is SetLowerDown for the upper cluster.
func (p *Pair) SetUpperDown(down bool) { setDown(p.upperClient, down) }

// SetLowerDown cuts the network to the lower cluster, or mends it. While it is cut, every request through Lower fails with
// "connection refused", and open watches are silent. The cluster itself goes on, and its disks can be read.
func (p *Pair) SetLowerDown(down bool) { setDown(p.lowerClient, down) }

func setDown(client *fakecluster.Client, down bool) {
	if !down {
		client.Intercept(nil)
		client.ReleaseWatches()
		return
	}
	client.HoldWatches()
	client.Intercept(func(context.Context, fakecluster.Request, func() error) error {
		return &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	})
}
