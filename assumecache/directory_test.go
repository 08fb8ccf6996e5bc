package assumecache

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestCommonNamesSpreadOverTheSlots(t *testing.T) {
	for _, pattern := range []string{
		"pvc-%036d", "ns/%d", "ns/web-%d", "ns/data-postgres-%d", "ns/app-%d-configuration",
		"tenant-%d/default", "t%d/a", "ns/data-db-%d-with-a-long-suffix-that-all-share",
	} {
		var d directory[*corev1.Pod]
		used := map[*slot[*corev1.Pod]]bool{}
		for i := range 500 {
			key, err := cache.ParseObjectName(fmt.Sprintf(pattern, i))
			if err != nil {
				t.Fatal(err)
			}
			used[d.slot(key)] = true
		}
		// A random choice would use about 395.
		if len(used) < 300 {
			t.Errorf("500 keys like %q use %d slots", pattern, len(used))
		}
	}
}

// NamesInOneSlot returns names of cluster-scoped objects whose entries share a slot.
func NamesInOneSlot(count int) (names []string) {
	var d directory[*corev1.Pod]
	for i := 0; len(names) < count; i++ {
		if name := fmt.Sprint("volume-", i); d.slot(cache.ObjectName{Name: name}) == &d.slots[0] {
			names = append(names, name)
		}
	}
	return names
}
