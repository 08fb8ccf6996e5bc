package assumecache_test

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"

	"github.com/tandem/tandem/assumecache"
)

// A change is one step of the server's history. Its version is its position, from 1.
type change struct {
	name string
	obj  *volume // nil for a delete
	last *volume // what a delete removed
}

// model knows the server's whole history, so what readers must see is plain: for each name, the state at the latest
// version that the informer or an answer has told of, or over it the latest open assumption on that very state.
type model struct {
	*rig
	history  []change
	informed int                 // the informer's position
	answered map[string]int      // the latest position that an answer told of
	answers  []func()            // on their way
	open     map[string][]*guess // oldest first
	handles  []*guess
}

type guess struct {
	obj    *volume
	handle *assumecache.Assumption[*volume]
}

var names = []string{"a", "b", "c"}

func (m *model) at(name string, position int) *volume {
	for _, c := range slices.Backward(m.history[:position]) {
		if c.name == name {
			return c.obj
		}
	}
	return nil
}

func (m *model) visible(name string) *volume {
	known := m.at(name, max(m.informed, m.answered[name]))
	if open := m.open[name]; len(open) > 0 {
		if g := open[len(open)-1]; known != nil && known.ResourceVersion == g.obj.ResourceVersion {
			return g.obj
		}
		delete(m.open, name)
	}
	return known
}

// write changes the server, and sends an answer on its way if the write is ours.
func (m *model) write(t *rapid.T) {
	name := rapid.SampledFrom(names).Draw(t, "name")
	class := rapid.SampledFrom(classes).Draw(t, "class")
	last, version := m.at(name, len(m.history)), len(m.history)+1
	c := change{name: name, last: last}
	var record func() error
	switch {
	case last == nil:
		c.obj = pv(name, fmt.Sprint("u", version), version, class)
		record = func() error { return m.RecordCreate(c.obj.DeepCopy()) }
	case rapid.IntRange(0, 2).Draw(t, "verb") > 0:
		c.obj = pv(name, string(last.UID), version, class)
		record = func() error { return m.RecordUpdate(c.obj.DeepCopy()) }
		if open := m.open[name]; len(open) > 0 && rapid.Bool().Draw(t, "commit") {
			g := open[rapid.IntRange(0, len(open)-1).Draw(t, "sharer")]
			delete(m.open, name)
			m.history = append(m.history, c)
			check(t, g.handle.Commit(c.obj.DeepCopy()))
			m.answered[name] = version
			return
		}
	case rapid.Bool().Draw(t, "by the last finalizer"):
		record = func() error { return m.RecordUpdate(dying(last.DeepCopy())) }
	default:
		record = func() error { return m.RecordDelete(last.DeepCopy()) }
	}
	m.history = append(m.history, c)
	if rapid.IntRange(0, 3).Draw(t, "ours") > 0 {
		m.answers = append(m.answers, func() {
			check(t, record())
			m.answered[name] = max(m.answered[name], version)
		})
	}
}

func (m *model) answer(t *rapid.T) {
	if len(m.answers) > 0 {
		i := rapid.IntRange(0, len(m.answers)-1).Draw(t, "answer")
		m.answers[i]()
		m.answers = slices.Delete(m.answers, i, i+1)
	}
}

func (m *model) event(*rapid.T) {
	if m.informed == len(m.history) {
		return
	}
	c := m.history[m.informed]
	if m.informed++; c.obj != nil {
		m.put(c.obj)
		return
	}
	gone := c.last.DeepCopy()
	gone.ResourceVersion = strconv.Itoa(m.informed)
	m.remove(gone)
}

func (m *model) watchGap(t *rapid.T) {
	m.informed = rapid.IntRange(m.informed, len(m.history)).Draw(t, "position")
	var list []*volume
	for _, name := range names {
		if v := m.at(name, m.informed); v != nil {
			list = append(list, v.DeepCopy())
		}
	}
	m.relist(m.informed, list...)
}

func (m *model) tryAssume(t *rapid.T) {
	name := rapid.SampledFrom(names).Draw(t, "name")
	visible := m.visible(name)
	base := m.at(name, rapid.IntRange(0, len(m.history)).Draw(t, "position"))
	if visible != nil && rapid.Bool().Draw(t, "current") {
		base = visible
	}
	if base == nil {
		return
	}
	g := &guess{obj: withClass(base, rapid.SampledFrom(classes).Draw(t, "class"))}
	assume, again := m.Assume, rapid.Bool().Draw(t, "again")
	if again {
		assume = m.AssumeAgain
	}
	var err error
	switch g.handle, err = assume(g.obj); {
	case visible == nil:
		if !apierrors.IsNotFound(err) {
			t.Fatalf("got %v, want NotFound", err)
		}
	case len(m.open[name]) > 0 && !again || base.ResourceVersion != visible.ResourceVersion:
		wantConflict(t, err)
	default:
		check(t, err)
		m.open[name], m.handles = append(m.open[name], g), append(m.handles, g)
	}
}

func (m *model) restore(t *rapid.T) {
	if len(m.handles) == 0 {
		return
	}
	g := m.handles[rapid.IntRange(0, len(m.handles)-1).Draw(t, "handle")]
	g.handle.Restore()
	m.open[g.obj.Name] = slices.DeleteFunc(m.open[g.obj.Name], func(other *guess) bool { return other == g })
}

// read uses one way of reading, and is a step of its own, because a read also tidies up for the reads after it.
func (m *model) read(t *rapid.T) {
	var want []*volume
	for _, name := range names {
		if v := m.visible(name); v != nil {
			want = append(want, v)
		}
	}
	reads[rapid.IntRange(0, len(reads)-1).Draw(t, "read")](t, m.Volumes, want)
}

// setDefault gives one of rapid's flags a value unless the command line does.
func setDefault(t *testing.T, name, value string) {
	if f := flag.Lookup(name); f.Value.String() == f.DefValue {
		check(t, flag.Set(name, value))
	}
}

func TestCacheAgreesWithAPlainModel(t *testing.T) {
	setDefault(t, "rapid.seed", "1")
	setDefault(t, "rapid.checks", "300")
	setDefault(t, "rapid.steps", "80")
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &model{rig: openRig(t, newManualInformer(), assumecache.Options{}), answered: map[string]int{}, open: map[string][]*guess{}}
			defer m.Close()
			t.Repeat(map[string]func(*rapid.T){
				"write": m.write, "answer": m.answer, "event": m.event, "watch gap": m.watchGap,
				"assume": m.tryAssume, "restore": m.restore, "read": m.read,
				"handler": func(*rapid.T) { m.deliver() },
				"":        func(*rapid.T) { synctest.Wait() },
			})
			for m.informed < len(m.history) {
				m.event(t)
			}
			m.deliver()
			if stats := m.Stats(); stats.Recorded != 0 {
				t.Fatalf("the informer has caught up, but writes are left: %+v", stats)
			}
			m.read(t)
		})
	})
}
