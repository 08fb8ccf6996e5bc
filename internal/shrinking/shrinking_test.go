package shrinking_test

import (
	"slices"
	"testing"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/internal/shrinking"
)

func TestMapGivesMemoryBackAndKeepsWhatIsLeft(t *testing.T) {
	const count, left = 100_000, 10
	var m shrinking.Map[int, int]
	before := benchreport.Heap()
	for i := range count {
		m.Put(i, -i)
	}
	full := benchreport.Heap() - before
	for i := left; i < count; i++ {
		m.Remove(i)
	}
	if kept := benchreport.Heap() - before; kept > full/10 {
		t.Errorf("%.0f of %.0f bytes are kept", kept, full)
	}
	for i := range left {
		if got, ok := m.Items[i]; !ok || got != -i || len(m.Items) != left {
			t.Fatalf("got %v", m.Items)
		}
	}
}

func TestSliceMovesOnlyWhenMostlyEmpty(t *testing.T) {
	s := slices.Repeat([]int{1, 2}, 500)
	if got := shrinking.Slice(s[:500]); &got[0] != &s[0] {
		t.Error("a half-full slice was moved")
	}
	if got := shrinking.Slice(s[:4]); cap(got) > shrinking.Small || !slices.Equal(got, s[:4]) {
		t.Errorf("got %v with room for %d", got, cap(got))
	}
}
