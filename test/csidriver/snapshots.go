package csidriver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/client-go/tools/cache"
)

const snapshotPrefix = "snapshot-"

// Snapshot is a copy of a volume's files. It outlives the volume, and every node reaches it.
type Snapshot struct {
	// Dir is the directory.
	Dir string
	// Handle is what a VolumeSnapshotContent calls it.
	Handle string
	// For is the VolumeSnapshot that it was taken for.
	For cache.ObjectName
}

type snapshot struct {
	Snapshot
	name, volumeHandle string
	size               int64
	taken              time.Time
	hold               *hold // Nil unless its class has ParamHold.
}

func (s *snapshot) ready() bool { return s.hold == nil || s.hold.isReleased() }

func (s *snapshot) describe() *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId: s.Handle, SourceVolumeId: s.volumeHandle, SizeBytes: s.size,
		CreationTime: timestamppb.New(s.taken), ReadyToUse: s.ready(),
	}
}

// Snapshots returns the snapshots that exist, of those taken for a namespace, or for any if that is "".
func (d *Driver) Snapshots(namespace string) []Snapshot {
	d.mu.Lock()
	defer d.mu.Unlock()
	var all []Snapshot
	for _, s := range d.snapshots.byName {
		if namespace == "" || s.For.Namespace == namespace {
			all = append(all, s.Snapshot)
		}
	}
	slices.SortFunc(all, func(a, b Snapshot) int { return cmp.Compare(a.For.String()+a.Dir, b.For.String()+b.Dir) })
	return all
}

func (c controller) CreateSnapshot(ctx context.Context, req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	switch {
	case req.GetName() == "":
		return nil, missing("name")
	case req.GetSourceVolumeId() == "":
		return nil, missing("source_volume_id")
	}
	parameters := req.GetParameters()
	s := &snapshot{name: req.GetName(), volumeHandle: req.GetSourceVolumeId()}
	s.For = cache.NewObjectName(parameters[KeySnapshotNamespace], parameters[KeySnapshotName])
	var err error
	if s.hold, err = c.holdFor(ctx, parameters); err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.creationFault(Snapshotting, s.For.Namespace, parameters); err != nil {
		return nil, err
	}
	if existing := c.snapshots.byName[s.name]; existing != nil {
		if existing.volumeHandle != s.volumeHandle {
			return nil, status.Errorf(codes.AlreadyExists, "snapshot %s exists, of another volume", s.name)
		}
		return &csi.CreateSnapshotResponse{Snapshot: existing.describe()}, nil
	}
	v := c.volumes.byHandle[s.volumeHandle]
	if v == nil {
		return nil, status.Errorf(codes.NotFound, "there is no volume %q", s.volumeHandle)
	}
	if s.Handle, err = c.makeDir(snapshotPrefix, v.handle, v.Size); err != nil {
		return nil, err
	}
	s.Dir, s.size, s.taken = c.Dir(s.Handle), v.Size, time.Now()
	c.snapshots.add(s.name, s.Handle, s)
	return &csi.CreateSnapshotResponse{Snapshot: s.describe()}, nil
}

func (c controller) DeleteSnapshot(_ context.Context, req *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	if req.GetSnapshotId() == "" {
		return nil, missing("snapshot_id")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.snapshots.byHandle[req.GetSnapshotId()]; s != nil {
		if err := c.faults[fault{DeletingSnapshot, s.For.Namespace}]; err != nil {
			return nil, err
		}
		if err := c.removeDir(s.Handle); err != nil {
			return nil, err
		}
		c.snapshots.remove(s.name, s.Handle)
	}
	return &csi.DeleteSnapshotResponse{}, nil
}

// ListSnapshots goes in the order of handles. A page's token is its first handle.
func (c controller) ListSnapshots(_ context.Context, req *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	token := req.GetStartingToken()
	if token != "" && !strings.HasPrefix(token, snapshotPrefix) {
		return nil, status.Errorf(codes.Aborted, "starting_token %q is not from this driver", token)
	}
	matches := func(filter, value string) bool { return filter == "" || filter == value }
	c.mu.Lock()
	defer c.mu.Unlock()
	page := &csi.ListSnapshotsResponse{}
	for _, handle := range slices.Sorted(maps.Keys(c.snapshots.byHandle)) {
		s := c.snapshots.byHandle[handle]
		if handle < token || !matches(req.GetSnapshotId(), handle) || !matches(req.GetSourceVolumeId(), s.volumeHandle) {
			continue
		}
		if limit := int(req.GetMaxEntries()); limit > 0 && len(page.Entries) == limit {
			page.NextToken = handle
			break
		}
		page.Entries = append(page.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: s.describe()})
	}
	return page, nil
}
