package syncertest

import (
	"fmt"

	"github.com/tandem/tandem/internal/fakecluster"
)

// Disk is the storage behind a lower PV. It holds one string, which a clone or a snapshot copies. It can still be asked after its
// PVC and PV have gone.
type Disk struct {
	cluster *fakecluster.Cluster
	handle  string
}

// Disk returns the disk that a lower PVC is bound to, which is what a lower pod that names the PVC would mount. It fails if there
// is none yet.
func (p *Pair) Disk(namespace, claimName string) (*Disk, error) {
	claim := p.lower.Claim(namespace, claimName)
	if claim == nil {
		return nil, fmt.Errorf("syncertest: lower PVC %s/%s does not exist", namespace, claimName)
	}
	volume := p.lower.Volume(claim.Spec.VolumeName)
	if volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
		return nil, fmt.Errorf("syncertest: lower PVC %s/%s is not bound", namespace, claimName)
	}
	if source := volume.Spec.CSI; source != nil {
		if _, made := p.lower.Disk(source.VolumeHandle); made {
			return &Disk{cluster: p.lower, handle: source.VolumeHandle}, nil
		}
	}
	return nil, fmt.Errorf("syncertest: lower PV %s names no disk that the provisioner has made", volume.Name)
}

// Read returns what the disk holds. It fails if the disk is destroyed.
func (d *Disk) Read() (string, error) {
	disk, _ := d.cluster.Disk(d.handle)
	if disk.Destroyed {
		return "", d.errDestroyed()
	}
	return disk.Content, nil
}

// Write replaces what the disk holds, as a pod would. It fails if the disk is destroyed.
func (d *Disk) Write(content string) error {
	if d.cluster.WriteDisk(d.handle, content) != nil {
		return d.errDestroyed()
	}
	return nil
}

// Destroyed reports whether the lower provisioner has deleted the disk.
func (d *Disk) Destroyed() bool {
	disk, _ := d.cluster.Disk(d.handle)
	return disk.Destroyed
}

func (d *Disk) errDestroyed() error { return fmt.Errorf("syncertest: %s is destroyed", d.handle) }
