package csidriver

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"k8s.io/apimachinery/pkg/api/resource"
)

// unlimited is the room that a pool without a capacity always has.
const unlimited = 1 << 50

// SetCapacity gives a pool that many bytes on each node, and as many again for volumes that are pinned to none. A
// volume that does not fit is refused as ResourceExhausted. Until this call a pool has no limit.
func (d *Driver) SetCapacity(pool string, bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pools[pool] = bytes
}

func (c controller) GetCapacity(_ context.Context, req *csi.GetCapacityRequest) (*csi.GetCapacityResponse, error) {
	largest, err := maxSize(req.GetParameters())
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	room := c.room(req.GetParameters()[ParamPool], req.GetAccessibleTopology().GetSegments()[TopologyKey])
	return &csi.GetCapacityResponse{AvailableCapacity: room, MaximumVolumeSize: wrapperspb.Int64(min(room, largest))}, nil
}

// room needs d.mu held.
func (d *Driver) room(pool, node string) int64 {
	room, limited := d.pools[pool]
	if !limited {
		return unlimited
	}
	for _, v := range d.volumes.byName {
		if v.parameters[ParamPool] == pool && v.Node == node {
			room -= v.Size
		}
	}
	return max(room, 0)
}

// checkRoom says whether a volume may have a size, of which growth is not yet allotted. It needs d.mu held.
func (d *Driver) checkRoom(v *volume, size, growth int64) error {
	largest, err := maxSize(v.parameters)
	if err != nil {
		return err
	}
	if size > largest {
		return status.Errorf(codes.OutOfRange, "%s is above the limit of %s", quantity(size), quantity(largest))
	}
	pool := v.parameters[ParamPool]
	if room := d.room(pool, v.Node); growth > room {
		return status.Errorf(codes.ResourceExhausted, "pool %q has %s left, and %s is needed", pool, quantity(room), quantity(growth))
	}
	return nil
}

func maxSize(parameters map[string]string) (int64, error) {
	text, limited := parameters[ParamMaxSize]
	if !limited {
		return unlimited, nil
	}
	limit, err := resource.ParseQuantity(text)
	if err != nil {
		return 0, status.Errorf(codes.InvalidArgument, "parameter %s: %v", ParamMaxSize, err)
	}
	return limit.Value(), nil
}

func quantity(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }
