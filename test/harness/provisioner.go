package harness

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"
)

// Driver is the provisioner that a StorageClass names to be served by a Provisioner, and the CSI driver of its volumes.
const Driver = "disks.harness.test"

// The StorageClass parameters that a Provisioner understands.
const (
	// ParamHostPath, if "true", gives volumes a hostPath source instead of a CSI one.
	ParamHostPath = "hostPath"
	// ParamFail makes provisioning fail, with its value as the message of a ProvisioningFailed Warning.
	ParamFail = "fail"
	// ParamHold, if HoldProvisioning or HoldResizing, stops that operation midway until Release is called.
	ParamHold = "hold"
	// ParamMaxSize is a quantity. A resize above it is refused as infeasible.
	ParamMaxSize = "maxSize"
)

// The values of ParamHold.
const (
	HoldProvisioning = "provisioning"
	HoldResizing     = "resizing"
)

// Disk is a directory that stands for a volume's storage.
type Disk struct {
	// Dir is the directory.
	Dir string
	// Volume is the name of the PersistentVolume that it was made for.
	Volume string
	// Claim is the claim that it was made for.
	Claim cache.ObjectName

	deleted bool
}

// Provisioner is a cluster's storage system: an external provisioner and a resizer for the classes that name Driver.
// It leaves claims with a selector to static volumes, and those with a data source other than a claim to a populator.
type Provisioner struct {
	client kubernetes.Interface
	root   string
	stop   func()

	mu    sync.Mutex
	disks map[string]*Disk // By volume name. Deleted disks stay, to be counted.
	holds map[string]*hold // By class name.
}

type hold struct {
	released chan struct{}
	waiting  int
}

// StartProvisioner starts the cluster's storage system, which runs until it or the cluster is stopped. A cluster
// takes one at a time.
//
// The provisioner library writes to client-go's global scheme as it is set up, so no client may be in use meanwhile.
// For several clusters, use StartProvisioners.
func (c *Cluster) StartProvisioner(ctx context.Context) (*Provisioner, error) {
	all, err := StartProvisioners(ctx, c)
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

// StartProvisioners sets up a storage system for each cluster before it starts any.
func StartProvisioners(ctx context.Context, clusters ...*Cluster) ([]*Provisioner, error) {
	var all []*Provisioner
	var starts []func(context.Context) error
	for _, c := range clusters {
		p, start, err := c.newProvisioner()
		if err != nil {
			return nil, err
		}
		all, starts = append(all, p), append(starts, start)
	}
	for _, start := range starts {
		if err := start(ctx); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c *Cluster) newProvisioner() (p *Provisioner, start func(context.Context) error, err error) {
	root, err := os.MkdirTemp(c.dir, "disks-")
	if err != nil {
		return nil, nil, err
	}
	client, err := c.relistingClient()
	if err != nil {
		return nil, nil, err
	}
	b := c.newBackground()
	p = &Provisioner{client: client, root: root, stop: b.stop, disks: map[string]*Disk{}, holds: map[string]*hold{}}
	claims := coreinformers.NewPersistentVolumeClaimInformer(client, metav1.NamespaceAll, 0, cache.Indexers{})
	library := controller.NewProvisionController(b.ctx, client, Driver, driver{p},
		controller.LeaderElection(false), controller.ResyncPeriod(0), controller.Threadiness(64), controller.AddFinalizer(true),
		controller.RateLimiter(fastRetries()), controller.CreateProvisionedPVLimiter(fastRetries()),
		controller.FailedProvisionThreshold(0), controller.FailedDeleteThreshold(0), controller.ClaimsInformer(claims))
	library.ControllerWaitGroup(&b.WaitGroup)
	return p, func(ctx context.Context) error {
		b.Go(func() { library.Run(b.ctx) })
		err := reconcile(b, claims, p.modify)
		if err == nil {
			err = b.runInformer(ctx, claims)
		}
		if err != nil {
			b.stop()
		}
		return err
	}, nil
}

// Stop ends provisioning, deletion and resizing. The disks stay until the cluster stops.
func (p *Provisioner) Stop() { p.stop() }

// Dir returns the directory behind one of this provisioner's volumes, and "" for any other volume.
func (p *Provisioner) Dir(volume *corev1.PersistentVolume) string {
	var dir string
	switch source := volume.Spec.PersistentVolumeSource; {
	case source.CSI != nil && source.CSI.Driver == Driver:
		dir = filepath.Join(p.root, source.CSI.VolumeHandle)
	case source.HostPath != nil:
		dir = source.HostPath.Path
	}
	if filepath.Dir(dir) != p.root {
		return ""
	}
	return dir
}

// Disks returns the disks whose directories exist, of those made for claims in a namespace, or in any if that is "".
func (p *Provisioner) Disks(namespace string) []Disk {
	disks := slices.DeleteFunc(p.made(namespace), func(disk Disk) bool {
		_, err := os.Stat(disk.Dir)
		return err != nil
	})
	slices.SortFunc(disks, func(a, b Disk) int { return cmp.Compare(a.Claim.String()+a.Dir, b.Claim.String()+b.Dir) })
	return disks
}

// Made counts the disks ever made for claims in a namespace, or in any if that is "".
func (p *Provisioner) Made(namespace string) int { return len(p.made(namespace)) }

func (p *Provisioner) made(namespace string) []Disk {
	p.mu.Lock()
	defer p.mu.Unlock()
	var disks []Disk
	for _, disk := range p.disks {
		if namespace == metav1.NamespaceAll || disk.Claim.Namespace == namespace {
			disks = append(disks, *disk)
		}
	}
	return disks
}

// Held counts the operations that are stopped by a class's ParamHold. Each takes up a worker, so hold a dozen at most.
func (p *Provisioner) Held(class string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.holdOf(class).waiting
}

// Release lifts a class's ParamHold for good. Held operations finish, even if their claims have gone meanwhile.
func (p *Provisioner) Release(class string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	released := p.holdOf(class).released
	select {
	case <-released:
	default:
		close(released)
	}
}

// holdOf needs p.mu held.
func (p *Provisioner) holdOf(class string) *hold {
	if p.holds[class] == nil {
		p.holds[class] = &hold{released: make(chan struct{})}
	}
	return p.holds[class]
}

func (p *Provisioner) awaitRelease(ctx context.Context, class *storagev1.StorageClass, operation string) error {
	if class.Parameters[ParamHold] != operation {
		return nil
	}
	p.mu.Lock()
	hold := p.holdOf(class.Name)
	hold.waiting++
	p.mu.Unlock()
	select {
	case <-hold.released:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	hold.waiting--
	return ctx.Err()
}
