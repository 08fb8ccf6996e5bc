package fakecluster

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// historyLength is how many changes of one resource a watch can resume behind.
const historyLength = 1000

// entry is one version of one object. A nil entry is an absent object.
type entry struct {
	obj Object // never changed, and never handed out

	copyOnce sync.Once
	copied   Object
}

func (e *entry) object() Object {
	if e == nil {
		return nil
	}
	return e.obj
}

// view returns the copy that snapshots and observers share.
func (e *entry) view() Object {
	if e == nil {
		return nil
	}
	e.copyOnce.Do(func() { e.copied = deepCopy(e.obj) })
	return e.copied
}

// revision is a committed change. One of the objects may be nil.
type revision struct {
	version       uint64
	before, after Object
}

// table holds the objects of one resource.
type table struct {
	resource schema.GroupVersionResource
	kind

	objects   map[string]map[string]*entry // by namespace, then name; no inner map is empty
	history   []revision                   // the latest changes, oldest first
	forgotten uint64                       // the version of the last change dropped from history
	watchers  []*watcher
}

func (c *Cluster) table(resource schema.GroupVersionResource) *table {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.tables {
		if t.resource == resource {
			return t
		}
	}
	t := &table{resource: resource, kind: kindOf(resource), objects: map[string]map[string]*entry{}}
	c.tables = append(c.tables, t)
	return t
}

func (t *table) entry(key cache.ObjectName) *entry { return t.objects[key.Namespace][key.Name] }

func (t *table) put(key cache.ObjectName, e *entry) {
	if t.objects[key.Namespace] == nil {
		t.objects[key.Namespace] = map[string]*entry{}
	}
	t.objects[key.Namespace][key.Name] = e
}

func (c *Cluster) peek(t *table, key cache.ObjectName) *entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return t.entry(key)
}

// stored returns the stored object itself, or nil, to the holder of writing.
func stored[T Object](t *table, key cache.ObjectName) T {
	obj, _ := t.entry(key).object().(T)
	return obj
}

// writer is who makes a write, and how.
type writer struct {
	name   string
	dryRun bool
}

// commit stores obj, which the store owns from then on, under key. A nil obj
// removes what is there.
func (c *Cluster) commit(w writer, t *table, key cache.ObjectName, obj Object) {
	if w.dryRun {
		return
	}
	before := t.entry(key)
	var after *entry

	c.mu.Lock()
	c.version++
	if obj == nil {
		delete(t.objects[key.Namespace], key.Name)
		if len(t.objects[key.Namespace]) == 0 {
			delete(t.objects, key.Namespace)
		}
	} else {
		obj.SetResourceVersion(formatVersion(c.version))
		after = &entry{obj: obj}
		t.put(key, after)
	}
	t.publish(revision{version: c.version, before: before.object(), after: obj})
	observers := c.observers
	c.mu.Unlock()

	c.react(key, before.object(), obj)
	for _, observe := range observers {
		observe(Change{Client: w.name, Resource: t.resource.Resource, Old: before.view(), New: after.view()})
	}
}

func (t *table) publish(r revision) {
	if len(t.history) == historyLength {
		t.forgotten = t.history[0].version
		t.history[0] = revision{}
		t.history = t.history[1:]
	}
	t.history = append(t.history, r)
	for _, w := range t.watchers {
		w.offer(r)
	}
}

func sortByKey(entries []*entry) {
	slices.SortFunc(entries, func(a, b *entry) int {
		return cmp.Or(
			strings.Compare(a.obj.GetNamespace(), b.obj.GetNamespace()),
			strings.Compare(a.obj.GetName(), b.obj.GetName()))
	})
}

func formatVersion(version uint64) string { return strconv.FormatUint(version, 10) }

func keyOf(obj Object) cache.ObjectName { return cache.MetaObjectToName(obj) }

func deepCopy(obj Object) Object { return obj.DeepCopyObject().(Object) }

func emptyLike(obj Object) Object {
	return reflect.New(reflect.TypeOf(obj).Elem()).Interface().(Object)
}

// now has the precision that the API keeps.
func now() *metav1.Time { return new(metav1.Now().Rfc3339Copy()) }

// overTheWire copies obj by way of its encoding, and so loses what a real
// request loses: the kind, fractions of seconds, empty maps and slices.
func overTheWire(obj Object) (Object, error) {
	if obj, isCustom := obj.(custom); isCustom {
		return customOverTheWire(obj)
	}
	type message interface {
		Marshal() ([]byte, error)
		Unmarshal([]byte) error
	}
	data, err := obj.(message).Marshal()
	if err != nil {
		return nil, err
	}
	received := emptyLike(obj)
	return received, received.(message).Unmarshal(data)
}
