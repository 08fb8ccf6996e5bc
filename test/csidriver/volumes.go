package csidriver

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"k8s.io/client-go/tools/cache"
)

const defaultSize = 1 << 30

// Disk is a volume's storage.
type Disk struct {
	// Dir is the directory.
	Dir string
	// Volume is the name of the PersistentVolume that it was made for.
	Volume string
	// Claim is the claim that it was made for.
	Claim cache.ObjectName
	// Node is the value of TopologyKey that it is pinned to, or "" if every node reaches it.
	Node string
	// Size is in bytes.
	Size int64
	// Tier is the ParamTier of its attributes class.
	Tier string
}

type volume struct {
	Disk
	handle     string
	parameters map[string]string
	source     *csi.VolumeContentSource
	hold       *hold // Nil unless its class has ParamHold.
}

// Disks returns the disks whose directories exist, of those made for claims in a namespace, or in any if that is "".
func (d *Driver) Disks(namespace string) []Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	var disks []Disk
	for _, v := range d.volumes.byName {
		if namespace != "" && v.Claim.Namespace != namespace {
			continue
		}
		if _, err := os.Stat(v.Dir); err == nil {
			disks = append(disks, v.Disk)
		}
	}
	slices.SortFunc(disks, func(a, b Disk) int { return cmp.Compare(a.Claim.String()+a.Dir, b.Claim.String()+b.Dir) })
	return disks
}

// Made counts the disks ever made for claims in a namespace, or in any if that is "".
func (d *Driver) Made(namespace string) (count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for in, made := range d.made {
		if namespace == "" || in == namespace {
			count += made
		}
	}
	return count
}

func (c controller) CreateVolume(ctx context.Context, req *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	switch {
	case req.GetName() == "":
		return nil, missing("name")
	case len(req.GetVolumeCapabilities()) == 0:
		return nil, missing("volume_capabilities")
	}
	tier, err := tierOf(req.GetMutableParameters())
	if err != nil {
		return nil, err
	}
	parameters := req.GetParameters()
	v := &volume{parameters: parameters, source: req.GetVolumeContentSource(), Disk: Disk{
		Volume: req.GetName(), Claim: cache.NewObjectName(parameters[KeyClaimNamespace], parameters[KeyClaimName]),
		Node: nodeFor(req.GetAccessibilityRequirements()), Size: sizeFor(req.GetCapacityRange()), Tier: tier,
	}}
	if v.hold, err = c.holdFor(ctx, parameters); err != nil {
		return nil, err
	}
	if err := v.awaitRelease(ctx, Provisioning); err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.creationFault(Provisioning, v.Claim.Namespace, parameters); err != nil {
		return nil, err
	}
	if existing := c.volumes.byName[v.Volume]; existing != nil {
		if !fits(existing.Size, req.GetCapacityRange()) || !proto.Equal(existing.source, v.source) {
			return nil, status.Errorf(codes.AlreadyExists, "volume %s exists with another size or source", v.Volume)
		}
		v = existing
	} else if err := c.create(v); err != nil {
		return nil, err
	}
	created := &csi.Volume{VolumeId: v.handle, CapacityBytes: v.Size, ContentSource: v.source}
	if v.Node != "" {
		created.AccessibleTopology = []*csi.Topology{{Segments: map[string]string{TopologyKey: v.Node}}}
	}
	return &csi.CreateVolumeResponse{Volume: created}, nil
}

// create needs d.mu held.
func (d *Driver) create(v *volume) error {
	source, err := d.sourceOf(v)
	if err != nil {
		return err
	}
	if err := d.checkRoom(v, v.Size, v.Size); err != nil {
		return err
	}
	if v.parameters[ParamNamedAfterClaim] != "" && source == "" {
		v.handle = "disk-" + v.Claim.Namespace + "_" + v.Claim.Name
		err = os.MkdirAll(d.Dir(v.handle), 0o700)
	} else {
		v.handle, err = d.makeDir("disk-", source, v.Size)
	}
	if err != nil {
		return err
	}
	v.Dir = d.Dir(v.handle)
	d.volumes.add(v.Volume, v.handle, v)
	d.made[v.Claim.Namespace]++
	return nil
}

// sourceOf returns the handle of what a new volume is to be a copy of, or "". It needs d.mu held.
func (d *Driver) sourceOf(v *volume) (handle string, err error) {
	var size int64
	switch {
	case v.source.GetVolume() != nil:
		handle = v.source.GetVolume().GetVolumeId()
		original := d.volumes.byHandle[handle]
		if original == nil {
			return "", status.Errorf(codes.NotFound, "there is no volume %q to clone", handle)
		}
		size = original.Size
	case v.source.GetSnapshot() != nil:
		handle = v.source.GetSnapshot().GetSnapshotId()
		original := d.snapshots.byHandle[handle]
		if original == nil {
			return "", status.Errorf(codes.NotFound, "there is no snapshot %q to restore", handle)
		}
		if !original.ready() {
			return "", status.Errorf(codes.Unavailable, "snapshot %s is not ready", handle)
		}
		size = original.size
	}
	if size > v.Size {
		return "", status.Errorf(codes.OutOfRange, "%s has %s, more than the %s asked for", handle, quantity(size), quantity(v.Size))
	}
	return handle, nil
}

func (c controller) DeleteVolume(_ context.Context, req *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	if req.GetVolumeId() == "" {
		return nil, missing("volume_id")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if v := c.volumes.byHandle[req.GetVolumeId()]; v != nil {
		if err := c.faults[fault{Deleting, v.Claim.Namespace}]; err != nil {
			return nil, err
		}
		if err := c.removeDir(v.handle); err != nil {
			return nil, err
		}
		c.volumes.remove(v.Volume, v.handle)
	}
	return &csi.DeleteVolumeResponse{}, nil
}

// ControllerExpandVolume leaves the file system to the node. Without a Host there is none, so a resize needs no pod.
func (c controller) ControllerExpandVolume(ctx context.Context, req *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	if req.GetCapacityRange() == nil {
		return nil, missing("capacity_range")
	}
	v, err := c.lookUp(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	if err := v.awaitRelease(ctx, Resizing); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.faults[fault{Resizing, v.Claim.Namespace}]; err != nil {
		return nil, err
	}
	if size := req.GetCapacityRange().GetRequiredBytes(); size > v.Size {
		if err := c.checkRoom(v, size, size-v.Size); err != nil {
			return nil, err
		}
		v.Size = size
	}
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: v.Size, NodeExpansionRequired: c.host != nil}, nil
}

func (c controller) ControllerModifyVolume(_ context.Context, req *csi.ControllerModifyVolumeRequest) (*csi.ControllerModifyVolumeResponse, error) {
	v, err := c.lookUp(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	tier, err := tierOf(req.GetMutableParameters())
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.faults[fault{Modifying, v.Claim.Namespace}]; err != nil {
		return nil, err
	}
	v.Tier = cmp.Or(tier, v.Tier)
	return &csi.ControllerModifyVolumeResponse{}, nil
}

func (d *Driver) lookUp(handle string) (*volume, error) {
	if handle == "" {
		return nil, missing("volume_id")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if v := d.volumes.byHandle[handle]; v != nil {
		return v, nil
	}
	return nil, status.Errorf(codes.NotFound, "there is no volume %q", handle)
}

func tierOf(attributes map[string]string) (string, error) {
	for key := range attributes {
		if key != ParamTier {
			return "", status.Errorf(codes.InvalidArgument, "unknown attribute %q: only %q can be set", key, ParamTier)
		}
	}
	return attributes[ParamTier], nil
}

// nodeFor returns the first choice of node, or "" if the request has no topology.
func nodeFor(requirement *csi.TopologyRequirement) string {
	if choices := slices.Concat(requirement.GetPreferred(), requirement.GetRequisite()); len(choices) > 0 {
		return choices[0].GetSegments()[TopologyKey]
	}
	return ""
}

func sizeFor(wanted *csi.CapacityRange) int64 {
	return cmp.Or(wanted.GetRequiredBytes(), wanted.GetLimitBytes(), defaultSize)
}

func fits(size int64, wanted *csi.CapacityRange) bool {
	return size >= wanted.GetRequiredBytes() && (wanted.GetLimitBytes() == 0 || size <= wanted.GetLimitBytes())
}
