package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagev1apply "k8s.io/client-go/applyconfigurations/storage/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/test/csidriver"
)

// Driver is the provisioner that a StorageClass names to be served by a Provisioner, and the CSI driver of its volumes.
const Driver = csidriver.Name

// The class parameters that a Provisioner understands. Package csidriver describes them.
const (
	ParamFail    = csidriver.ParamFail
	ParamHold    = csidriver.ParamHold
	ParamMaxSize = csidriver.ParamMaxSize
	ParamPool    = csidriver.ParamPool
)

// The values of ParamHold.
const (
	HoldProvisioning = string(csidriver.Provisioning)
	HoldResizing     = string(csidriver.Resizing)
	HoldSnapshotting = string(csidriver.Snapshotting)
)

// Disk is a directory that stands for a volume's storage.
type Disk = csidriver.Disk

// Provisioner is a cluster's storage system: a CSI driver in this process, and the stock csi-provisioner and
// csi-resizer over it. A volume of a waiting class is pinned to its selected node, and every node reaches any other.
type Provisioner struct {
	*csidriver.Driver
	background *background
	programs   []*program
}

// StorageOptions adds to a storage system what most tests do without.
type StorageOptions struct {
	// Capacity publishes CSIStorageCapacity for the waiting classes, and has the scheduler heed it.
	Capacity bool
	// Snapshots runs csi-snapshotter, and calls StartSnapshotController.
	Snapshots bool
	// SnapshotterNode runs that csi-snapshotter as the one of a node, as drivers of local disks do. It then sees only the
	// contents that are labelled with that node, which the snapshot-controller does for a volume that is pinned there.
	SnapshotterNode string
	// Node is a real node that keeps the disks and mounts them for its pods. Each disk is then a file system of its
	// volume's size, whose Dir a test can read. To write there, use a pod or Node.Run.
	Node *Node
}

// StartStorage starts the cluster's storage system, which runs until it or the cluster is stopped. A cluster takes one
// at a time. The stock programs are built first, unless they are in .tools.
func (c *Cluster) StartStorage(ctx context.Context, options StorageOptions) (*Provisioner, error) {
	p := &Provisioner{background: c.newBackground()}
	if err := p.start(ctx, c, options); err != nil {
		p.Stop()
		return nil, fmt.Errorf("harness: %w", err)
	}
	return p, nil
}

// StartProvisioner is StartStorage with no options.
func (c *Cluster) StartProvisioner(ctx context.Context) (*Provisioner, error) {
	return c.StartStorage(ctx, StorageOptions{})
}

// StartProvisioners starts a storage system for each cluster.
func StartProvisioners(ctx context.Context, clusters ...*Cluster) ([]*Provisioner, error) {
	var all []*Provisioner
	for _, c := range clusters {
		p, err := c.StartProvisioner(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

// Stop ends provisioning, deletion and resizing. The disks stay until the cluster stops.
func (p *Provisioner) Stop() {
	for _, program := range p.programs {
		program.stop()
	}
	p.background.stop()
}

// Dir returns the directory behind a volume of Driver, and "" for any other volume.
func (p *Provisioner) Dir(volume *corev1.PersistentVolume) string {
	if source := volume.Spec.CSI; source != nil && source.Driver == Driver {
		return p.Driver.Dir(source.VolumeHandle)
	}
	return ""
}

func (p *Provisioner) start(ctx context.Context, c *Cluster, options StorageOptions) error {
	socket, err := p.serveDriver(c, options.Node)
	if err != nil {
		return err
	}
	if err := c.registerDriver(ctx, p.background, options); err != nil {
		return err
	}
	if options.Node != nil {
		if err := p.registerWithKubelet(ctx, options.Node); err != nil {
			return err
		}
	}
	specs := []programSpec{csiProvisioner(socket, options.Capacity), csiResizer(socket)}
	if options.Snapshots {
		// csi-provisioner looks for the CRDs only as it starts.
		distributed := fmt.Sprint("--enable-distributed-snapshotting=", options.SnapshotterNode != "")
		if err := c.startSnapshotController(ctx, distributed); err != nil {
			return err
		}
		specs = append(specs, csiSnapshotter(socket, options.SnapshotterNode))
	}
	for _, spec := range specs {
		program, err := c.startProgram(ctx, spec)
		if err != nil {
			return err
		}
		p.programs = append(p.programs, program)
	}
	return nil
}

func (p *Provisioner) serveDriver(c *Cluster, node *Node) (socket string, err error) {
	if node != nil {
		p.Driver, err = csidriver.NewOnHost(csidriver.Host{Name: node.Name, Root: node.Path("/"), Run: node.Run}, c.classOf)
	} else {
		var root string
		root, err = os.MkdirTemp(c.dir, "disks-")
		p.Driver = csidriver.New(root, c.classOf)
	}
	if err != nil {
		return "", err
	}
	socket = filepath.Join(c.dir, "csi")
	return socket, p.serve(socket, p.Register)
}

// serve serves gRPC on a socket until p stops.
func (p *Provisioner) serve(socket string, register func(grpc.ServiceRegistrar)) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	register(server)
	p.background.Go(func() { _ = server.Serve(listener) })
	p.background.Go(func() {
		<-p.background.ctx.Done()
		server.Stop()
	})
	return nil
}

// classOf returns the class of the claim or snapshot that a request to the driver is for.
func (c *Cluster) classOf(ctx context.Context, parameters map[string]string) (string, error) {
	if name := parameters[csidriver.KeySnapshotName]; name != "" {
		return c.snapshotClassOf(ctx, parameters[csidriver.KeySnapshotNamespace], name)
	}
	claims := c.Client.CoreV1().PersistentVolumeClaims(parameters[csidriver.KeyClaimNamespace])
	claim, err := claims.Get(ctx, parameters[csidriver.KeyClaimName], metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return storagehelpers.GetPersistentVolumeClaimClass(claim), nil
}

// registerDriver installs the CSIDriver, and plays the kubelet in giving each node but a real one, now or later, a CSINode.
func (c *Cluster) registerDriver(ctx context.Context, b *background, options StorageOptions) error {
	spec := storagev1apply.CSIDriverSpec().WithAttachRequired(false).WithStorageCapacity(options.Capacity)
	if options.Node != nil {
		spec.WithFSGroupPolicy(storagev1.FileFSGroupPolicy)
	}
	driver := storagev1apply.CSIDriver(Driver).WithSpec(spec)
	if _, err := c.Client.StorageV1().CSIDrivers().Apply(ctx, driver, metav1.ApplyOptions{FieldManager: "harness"}); err != nil {
		return err
	}
	client, err := c.relistingClient()
	if err != nil {
		return err
	}
	nodes := coreinformers.NewNodeInformer(client, 0, nil)
	err = reconcile(b, nodes, func(ctx context.Context, node *corev1.Node) error {
		if options.Node != nil && options.Node.Name == node.Name {
			return nil
		}
		_, err := c.Client.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name},
			Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: Driver, NodeID: node.Name, TopologyKeys: []string{csidriver.TopologyKey}}}},
		}, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	return errors.Join(err, b.runInformer(ctx, nodes))
}
