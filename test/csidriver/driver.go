// Package csidriver is a CSI driver for tests. Its volumes and snapshots are directories, so a
// test can see that a file survives. It clones, restores, resizes and modifies volumes, pins them to a node if asked
// to, reports capacity, and fails or stalls on demand.
//
// A volume's size is only a number, and nothing is mounted, unless the driver has a Host. What it knows is in memory.
package csidriver

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// Name is the driver's name.
	Name = "disks.harness.test"
	// TopologyKey is the node label that a pinned volume is tied to.
	TopologyKey = "kubernetes.io/hostname"
)

// The parameters of a storage class that the driver understands. A snapshot class may have the first two.
const (
	// ParamFail makes creation fail for good, with its value as the message.
	ParamFail = "fail"
	// ParamHold is Provisioning, Resizing or Snapshotting. That operation does not finish until Release is called.
	ParamHold = "hold"
	// ParamMaxSize is a quantity. A larger volume is refused as out of range.
	ParamMaxSize = "maxSize"
	// ParamPool names the pool that volumes take their room from. See SetCapacity.
	ParamPool = "pool"
	// ParamNamedAfterClaim, with any value, gives a volume the directory of any earlier claim of its name, as some NFS drivers do.
	// It does not work on a Host.
	ParamNamedAfterClaim = "namedAfterClaim"
)

// ParamTier is the one parameter that an attributes class may have. Any value will do.
const ParamTier = "tier"

// The parameters that the stock programs add with --extra-create-metadata.
const (
	KeyClaimName         = "csi.storage.k8s.io/pvc/name"
	KeyClaimNamespace    = "csi.storage.k8s.io/pvc/namespace"
	KeySnapshotName      = "csi.storage.k8s.io/volumesnapshot/name"
	KeySnapshotNamespace = "csi.storage.k8s.io/volumesnapshot/namespace"
)

// ClassFinder returns the name of the class that a request's parameters came from, which CSI does not pass on.
type ClassFinder func(ctx context.Context, parameters map[string]string) (string, error)

// Driver is a storage system. It is safe for concurrent use.
type Driver struct {
	root      string
	findClass ClassFinder
	host      *Host // Nil without a real node.

	mu        sync.Mutex
	volumes   catalog[*volume]
	snapshots catalog[*snapshot]
	made      map[string]int   // The volumes ever made, by their claim's namespace.
	pools     map[string]int64 // Bytes on each node.
	holds     map[string]*hold // By class name.
	faults    map[fault]error
}

// New returns a driver that keeps its directories in root, which must exist. It calls findClass only for a class with
// ParamHold.
func New(root string, findClass ClassFinder) *Driver {
	return &Driver{
		root: root, findClass: findClass, volumes: newCatalog[*volume](), snapshots: newCatalog[*snapshot](),
		made: map[string]int{}, pools: map[string]int64{}, holds: map[string]*hold{}, faults: map[fault]error{},
	}
}

// Register adds the driver's services to a server. Only a driver with a Host has a node service.
func (d *Driver) Register(server grpc.ServiceRegistrar) {
	csi.RegisterIdentityServer(server, identity{})
	csi.RegisterControllerServer(server, controller{Driver: d})
	if d.host != nil {
		csi.RegisterNodeServer(server, node{Driver: d})
	}
}

// Dir returns the directory that a volume or snapshot has or had, by its handle. It returns "" for a handle that
// would lead out of the driver's folder.
func (d *Driver) Dir(handle string) string {
	if dir := filepath.Join(d.root, handle); filepath.Dir(dir) == filepath.Clean(d.root) {
		return dir
	}
	return ""
}

// makeDir makes a directory, with a copy of the source's files if that is not "", and returns its handle.
func (d *Driver) makeDir(prefix, source string, size int64) (string, error) {
	if d.host != nil {
		return d.host.makeDisk(prefix, source, size)
	}
	dir, err := os.MkdirTemp(d.root, prefix)
	if err == nil && source != "" {
		if err = os.CopyFS(dir, os.DirFS(d.Dir(source))); err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	if err != nil {
		return "", status.Error(codes.Internal, err.Error())
	}
	return filepath.Base(dir), nil
}

func (d *Driver) removeDir(handle string) error {
	if d.host != nil {
		return d.host.removeDisk(handle)
	}
	if err := os.RemoveAll(d.Dir(handle)); err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	return nil
}

// catalog finds volumes or snapshots by the name that their creator chose, and by the handle that the driver chose.
type catalog[T any] struct{ byName, byHandle map[string]T }

func newCatalog[T any]() catalog[T] { return catalog[T]{map[string]T{}, map[string]T{}} }

func (c catalog[T]) add(name, handle string, item T) { c.byName[name], c.byHandle[handle] = item, item }

func (c catalog[T]) remove(name, handle string) {
	delete(c.byName, name)
	delete(c.byHandle, handle)
}

func missing(field string) error {
	return status.Errorf(codes.InvalidArgument, "%s is required", field)
}
