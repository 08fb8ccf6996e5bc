package csidriver_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/tandem/tandem/test/csidriver"
)

const (
	namespace = "shop"
	class     = "fast"
	gi        = int64(1 << 30)
)

// served is a driver behind a socket, and a client of it.
type served struct {
	*csidriver.Driver
	csi.ControllerClient
	t             *testing.T
	root, address string
}

func serve(t *testing.T) served {
	s := served{t: t, root: t.TempDir()}
	s.Driver = csidriver.New(s.root, func(context.Context, map[string]string) (string, error) { return class, nil })
	dir, err := os.MkdirTemp("", "csi-") // t.TempDir can be too long for a socket.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	must(t, err)
	server := grpc.NewServer()
	s.Register(server)
	csi.RegisterNodeServer(server, idleNode{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	s.address = "unix://" + listener.Addr().String()
	connection, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { must(t, connection.Close()) })
	s.ControllerClient = csi.NewControllerClient(connection)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func code[T any](_ T, err error) codes.Code { return status.Code(err) }

type edit func(*csi.CreateVolumeRequest)

func param(key, value string) edit {
	return func(r *csi.CreateVolumeRequest) { r.Parameters[key] = value }
}

func topology(node string) *csi.Topology {
	return &csi.Topology{Segments: map[string]string{csidriver.TopologyKey: node}}
}

func on(node string) edit {
	return func(r *csi.CreateVolumeRequest) {
		r.AccessibilityRequirements = &csi.TopologyRequirement{
			Requisite: []*csi.Topology{topology("other"), topology(node)}, Preferred: []*csi.Topology{topology(node)},
		}
	}
}

func cloneOf(handle string) edit {
	return func(r *csi.CreateVolumeRequest) {
		r.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: handle}}}
	}
}

func restoreOf(handle string) edit {
	return func(r *csi.CreateVolumeRequest) {
		r.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: handle}}}
	}
}

func (s served) tryCreate(name string, size int64, edits ...edit) (*csi.Volume, error) {
	request := &csi.CreateVolumeRequest{
		Name: name, CapacityRange: &csi.CapacityRange{RequiredBytes: size}, VolumeCapabilities: []*csi.VolumeCapability{{}},
		Parameters: map[string]string{csidriver.KeyClaimNamespace: namespace, csidriver.KeyClaimName: name},
	}
	for _, edit := range edits {
		edit(request)
	}
	response, err := s.CreateVolume(s.t.Context(), request)
	return response.GetVolume(), err
}

func (s served) create(name string, size int64, edits ...edit) (handle string) {
	s.t.Helper()
	volume, err := s.tryCreate(name, size, edits...)
	must(s.t, err)
	return volume.GetVolumeId()
}

func (s served) expand(handle string, size int64) codes.Code {
	return code(s.ControllerExpandVolume(s.t.Context(), &csi.ControllerExpandVolumeRequest{VolumeId: handle, CapacityRange: &csi.CapacityRange{RequiredBytes: size}}))
}

func (s served) delete(handle string) codes.Code {
	return code(s.DeleteVolume(s.t.Context(), &csi.DeleteVolumeRequest{VolumeId: handle}))
}

func (s served) snapshot(handle string, hold csidriver.Operation) (*csi.Snapshot, error) {
	response, err := s.CreateSnapshot(s.t.Context(), &csi.CreateSnapshotRequest{Name: "monday", SourceVolumeId: handle, Parameters: map[string]string{
		csidriver.KeySnapshotNamespace: namespace, csidriver.ParamHold: string(hold),
	}})
	return response.GetSnapshot(), err
}

func (s served) write(handle, content string) {
	s.t.Helper()
	must(s.t, os.WriteFile(filepath.Join(s.Dir(handle), "file"), []byte(content), 0o600))
}

func (s served) read(handle string) string {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.Dir(handle), "file"))
	must(s.t, err)
	return string(content)
}

func TestCopiesHoldTheFilesOfTheirMomentAndOutliveTheirSource(t *testing.T) {
	s := serve(t)
	source := s.create("db", 2*gi)
	s.write(source, "first")
	snapshot, err := s.snapshot(source, "")
	must(t, err)
	s.write(source, "second")
	clone := s.create("clone", 2*gi, cloneOf(source))
	s.write(source, "third")
	equal(t, "a smaller clone", code(s.tryCreate("small", gi, cloneOf(source))), codes.OutOfRange)
	equal(t, "a smaller restore", code(s.tryCreate("small", gi, restoreOf(snapshot.GetSnapshotId()))), codes.OutOfRange)
	equal(t, "the clone's name with no source", code(s.tryCreate("clone", 2*gi)), codes.AlreadyExists)

	equal(t, "delete", s.delete(source), codes.OK)
	equal(t, "the clone", s.read(clone), "second")
	equal(t, "the restore", s.read(s.create("restore", 2*gi, restoreOf(snapshot.GetSnapshotId()))), "first")
	equal(t, "disks", len(s.Disks(namespace)), 2)
	equal(t, "disks made", s.Made(namespace), 3)
	equal(t, "snapshots", len(s.Snapshots(namespace)), 1)
	equal(t, "another namespace's", len(s.Disks("other"))+s.Made("other")+len(s.Snapshots("other")), 0)
}

func TestEachNodeHasItsOwnShareOfAPool(t *testing.T) {
	s := serve(t)
	s.SetCapacity("ssd", 5*gi)
	pool, limit := param(csidriver.ParamPool, "ssd"), param(csidriver.ParamMaxSize, "4Gi")
	reports := func(node string, room, largest int64) {
		t.Helper()
		got, err := s.GetCapacity(t.Context(), &csi.GetCapacityRequest{
			AccessibleTopology: topology(node), Parameters: map[string]string{csidriver.ParamPool: "ssd", csidriver.ParamMaxSize: "4Gi"},
		})
		must(t, err)
		equal(t, "room and largest volume on "+node, [2]int64{got.GetAvailableCapacity(), got.GetMaximumVolumeSize().GetValue()}, [2]int64{room, largest})
	}
	first, err := s.tryCreate("first", 2*gi, pool, limit, on("a"))
	must(t, err)
	equal(t, "node", first.GetAccessibleTopology()[0].GetSegments()[csidriver.TopologyKey], "a")
	s.create("second", 2*gi, pool, on("a"))
	s.create("unpooled", 9*gi, on("a"))
	reports("a", gi, gi)
	reports("b", 5*gi, 4*gi)

	equal(t, "a third volume", code(s.tryCreate("third", 2*gi, pool, on("a"))), codes.ResourceExhausted)
	equal(t, "growing past the limit", s.expand(first.GetVolumeId(), 5*gi), codes.OutOfRange)
	equal(t, "growing past the pool", s.expand(first.GetVolumeId(), 4*gi), codes.ResourceExhausted)
	equal(t, "growing to fill the pool", s.expand(first.GetVolumeId(), 3*gi), codes.OK)
	reports("a", 0, 0)
	equal(t, "delete", s.delete(first.GetVolumeId()), codes.OK)
	reports("a", 3*gi, 3*gi)
}

func TestFaultLastsUntilItIsLifted(t *testing.T) {
	s := serve(t)
	var volume, snapshot string
	for _, step := range []struct {
		operation csidriver.Operation
		try       func() codes.Code
	}{
		{csidriver.Provisioning, func() codes.Code {
			created, err := s.tryCreate("db", gi)
			volume = created.GetVolumeId()
			return status.Code(err)
		}},
		{csidriver.Resizing, func() codes.Code { return s.expand(volume, 2*gi) }},
		{csidriver.Modifying, func() codes.Code {
			return code(s.ControllerModifyVolume(t.Context(), &csi.ControllerModifyVolumeRequest{VolumeId: volume}))
		}},
		{csidriver.Snapshotting, func() codes.Code {
			taken, err := s.snapshot(volume, "")
			snapshot = taken.GetSnapshotId()
			return status.Code(err)
		}},
		{csidriver.DeletingSnapshot, func() codes.Code {
			return code(s.DeleteSnapshot(t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: snapshot}))
		}},
		{csidriver.Deleting, func() codes.Code { return s.delete(volume) }},
	} {
		s.Fail(step.operation, "other", status.Error(codes.DataLoss, "not this namespace's fault"))
		s.Fail(step.operation, namespace, status.Error(codes.Unavailable, "down"))
		equal(t, string(step.operation), step.try(), codes.Unavailable)
		s.Fail(step.operation, namespace, nil)
		equal(t, string(step.operation)+" once lifted", step.try(), codes.OK)
	}
}

func TestHeldOperationsFinishOnRelease(t *testing.T) {
	s := serve(t)
	source := s.create("source", gi, param(csidriver.ParamHold, string(csidriver.Resizing)))
	snapshot, err := s.snapshot(source, csidriver.Snapshotting)
	must(t, err)
	equal(t, "ready while held", snapshot.GetReadyToUse(), false)
	equal(t, "a restore while held", code(s.tryCreate("early", gi, restoreOf(snapshot.GetSnapshotId()))), codes.Unavailable)
	answers := make(chan codes.Code, 2)
	go func() { answers <- s.expand(source, 2*gi) }()
	go func() {
		answers <- code(s.tryCreate("held", gi, param(csidriver.ParamHold, string(csidriver.Provisioning))))
	}()
	for s.Held(class) < 2 {
		select {
		case answer := <-answers:
			t.Fatalf("a held call answered %v", answer)
		case <-time.After(time.Millisecond):
		}
	}
	equal(t, "disks made while held", s.Made(namespace), 1)

	s.Release(class)
	equal(t, "answers", [2]codes.Code{<-answers, <-answers}, [2]codes.Code{})
	snapshot, err = s.snapshot(source, csidriver.Snapshotting)
	must(t, err)
	equal(t, "ready", snapshot.GetReadyToUse(), true)
}

func TestBadParametersAndForeignHandlesReachNothing(t *testing.T) {
	s := serve(t)
	equal(t, "a bad limit", code(s.tryCreate("db", gi, param(csidriver.ParamMaxSize, "lots"))), codes.InvalidArgument)
	equal(t, "a bad hold", code(s.tryCreate("db", gi, param(csidriver.ParamHold, "deleting"))), codes.InvalidArgument)
	equal(t, "disks made", s.Made(""), 0)
	for _, handle := range []string{"", ".", "..", "../other", "a/b"} {
		equal(t, "the directory of "+handle, s.Dir(handle), "")
	}
}
