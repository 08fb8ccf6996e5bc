package snapshot

import (
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// The topics of contents.
func withDataIn(lowerContent string) string        { return "with data in " + lowerContent }
func boundToName(snapshot cache.ObjectName) string { return "bound to " + snapshot.String() }

func upperTopics(c *content) []string {
	return []string{withDataIn(record.ParseHandle(c.handle()).LowerContent)}
}
func lowerTopics(c *content) []string { return []string{boundToName(c.snapshotName())} }
