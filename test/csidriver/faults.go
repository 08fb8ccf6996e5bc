package csidriver

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Operation is something that the driver can be made to fail at.
type Operation string

// The operations.
const (
	Provisioning     Operation = "provisioning"
	Resizing         Operation = "resizing"
	Modifying        Operation = "modifying"
	Deleting         Operation = "deleting"
	Snapshotting     Operation = "snapshotting"
	DeletingSnapshot Operation = "deleting-snapshot"
)

type fault struct {
	operation Operation
	namespace string
}

// Fail makes an operation answer err for the volumes or snapshots of a namespace, until it is called with nil. The
// error's gRPC status code tells the stock programs whether the failure is final.
func (d *Driver) Fail(operation Operation, namespace string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults[fault{operation, namespace}] = err
}

// creationFault needs d.mu held.
func (d *Driver) creationFault(operation Operation, namespace string, parameters map[string]string) error {
	if message := parameters[ParamFail]; message != "" {
		return status.Error(codes.Internal, message)
	}
	return d.faults[fault{operation, namespace}]
}

type hold struct {
	released chan struct{}
	release  func()
	waiting  atomic.Int64
}

// Held counts the calls that are stopped by a class's ParamHold. Each takes up one of a stock program's workers. A
// held snapshot stops no call: it is taken, and stays unready.
func (d *Driver) Held(class string) int { return int(d.holdOf(class).waiting.Load()) }

// Release lifts a class's ParamHold for good. Held operations finish, even if their claims have gone meanwhile.
func (d *Driver) Release(class string) { d.holdOf(class).release() }

func (d *Driver) holdOf(class string) *hold {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.holds[class] == nil {
		released := make(chan struct{})
		d.holds[class] = &hold{released: released, release: sync.OnceFunc(func() { close(released) })}
	}
	return d.holds[class]
}

// holdFor returns nil for a class without ParamHold.
func (d *Driver) holdFor(ctx context.Context, parameters map[string]string) (*hold, error) {
	switch operation := Operation(parameters[ParamHold]); operation {
	case "":
		return nil, nil
	case Provisioning, Resizing, Snapshotting:
	default:
		return nil, status.Errorf(codes.InvalidArgument, "parameter %s: %q cannot be held", ParamHold, operation)
	}
	class, err := d.findClass(ctx, parameters)
	if err != nil {
		return nil, status.Errorf(codes.Internal, "finding the class to hold: %v", err)
	}
	return d.holdOf(class), nil
}

func (h *hold) isReleased() bool {
	select {
	case <-h.released:
		return true
	default:
		return false
	}
}

func (v *volume) awaitRelease(ctx context.Context, operation Operation) error {
	if Operation(v.parameters[ParamHold]) != operation {
		return nil
	}
	v.hold.waiting.Add(1)
	defer v.hold.waiting.Add(-1)
	select {
	case <-v.hold.released:
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}
