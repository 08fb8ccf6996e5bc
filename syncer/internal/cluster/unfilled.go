package cluster

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

const indexUnfilled = record.KeyPrefix + "unfilled-volumes-by-source"

// IndexUnfilled adds the index that UnfilledFrom reads.
func (c *Cluster) IndexUnfilled(records *record.Reader) error {
	return c.Volumes.AddIndex(indexUnfilled, func(volume *corev1.PersistentVolume) ([]string, error) {
		if !strings.Contains(volume.Annotations[record.AnnRecord], `"source":`) { // That spares nearly every record a parse.
			return nil, nil
		}
		if stored, _ := records.UpperVolume(volume); stored != nil && stored.Source != "" { // A reconcile reports a damaged record.
			return []string{stored.Source}, nil
		}
		return nil, nil
	})
}

// UnfilledFrom returns the upper volumes, of any owner, that record a source: an upper volume or a snapshot's handle.
func (c *Cluster) UnfilledFrom(source string) []*corev1.PersistentVolume {
	return c.Volumes.ByIndex(indexUnfilled, source)
}
