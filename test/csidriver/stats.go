package csidriver

import (
	"context"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (n node) NodeGetVolumeStats(ctx context.Context, req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	if req.GetVolumePath() == "" {
		return nil, missing("volume_path")
	}
	if _, err := n.lookUp(req.GetVolumeId()); err != nil {
		return nil, err
	}
	var blockSize, blocks, freeBlocks, inodes, freeInodes int64
	answer, err := n.host.Run(ctx, "stat", "--file-system", "--format=%S %b %a %c %d", req.GetVolumePath())
	if err == nil {
		_, err = fmt.Sscan(answer, &blockSize, &blocks, &freeBlocks, &inodes, &freeInodes)
	}
	if err != nil {
		return nil, status.Error(codes.NotFound, err.Error())
	}
	bytes, freeBytes := blocks*blockSize, freeBlocks*blockSize
	return &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{
		{Unit: csi.VolumeUsage_BYTES, Total: bytes, Available: freeBytes, Used: bytes - freeBytes},
		{Unit: csi.VolumeUsage_INODES, Total: inodes, Available: freeInodes, Used: inodes - freeInodes},
	}}, nil
}
