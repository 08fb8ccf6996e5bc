package snapshot

import (
	"slices"
	"testing"

	"github.com/tandem/tandem/syncer/internal/record"
)

func TestOrphansAreWhatNoUpperContentAccountsFor(t *testing.T) {
	gone := func(w *world) { w.upper.Name, w.upper.Status.Handle = "another", "" }
	otherData := func(w *world) { w.upper.Status.Handle = "edge/below/other" }
	name := ready().ownName()
	kept := Orphan{Handle: ready().lowerHandle(), LowerContent: "below"}
	retained, withSnapshot := kept, kept
	retained.Retained, withSnapshot.LowerSnapshot = true, name
	for title, c := range map[string]struct {
		edits edits
		want  []Orphan
	}{
		"in use":                              {},
		"the holder is gone":                  {edits{gone}, []Orphan{withSnapshot}},
		"another content has its name":        {edits{restored}, []Orphan{kept}},
		"a content can still delete it":       {edits{noOwn, holders()}, nil},
		"its Retain is final":                 {edits{noOwn, holders(), lowerRetain}, []Orphan{retained}},
		"a content names it, with other data": {edits{noOwn, holders(), otherData}, []Orphan{retained}},
		"an alias in use":                     {edits{aliased}, nil},
		"an alias and its snapshot":           {edits{aliasBound, gone}, []Orphan{kept, {LowerSnapshot: name}}},
		"an alias alone":                      {edits{aliased, gone}, []Orphan{kept, {LowerContent: name.Name}}},
		"another upper cluster's alias":       {edits{aliased, gone, func(w *world) { w.upperCluster = "second" }}, nil},
	} {
		w := ready()
		for _, edit := range c.edits {
			edit(w)
		}
		snapshots := slices.DeleteFunc([]*volumeSnapshot{w.own}, func(s *volumeSnapshot) bool { return s == nil })
		below := slices.DeleteFunc([]*content{w.lower, w.alias}, func(c *content) bool { return c == nil })
		var got []Orphan
		for _, f := range findOrphans(record.NewReader(), w.Owner, w.upperCluster, snapshots, below, []*content{w.upper}) {
			got = append(got, f.Orphan)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", title, got, c.want)
		}
	}
}
