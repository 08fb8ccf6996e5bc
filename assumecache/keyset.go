package assumecache

import (
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/shrinking"
)

// A keySet collects keys that are then handled all at once. The zero value is ready for use.
type keySet map[cache.ObjectName]struct{}

func (s *keySet) add(key cache.ObjectName) {
	if *s == nil {
		*s = keySet{}
	}
	(*s)[key] = struct{}{}
}

func (s *keySet) has(key cache.ObjectName) bool {
	_, ok := (*s)[key]
	return ok
}

func (s *keySet) reset() {
	if len(*s) > shrinking.Small {
		*s = nil
	}
	clear(*s)
}
