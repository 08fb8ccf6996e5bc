package controllerruntime

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// An overlay holds what the server has told us and an informer's store has yet to reach. Each fact has the resource
// version at which it was true, and counts until the store is at that version, however long that takes. Readers compare
// the two themselves, so sweep only frees memory.
type overlay struct {
	store toolscache.Indexer

	mu sync.RWMutex // Taken before the store's lock.
	// versions has the names whose state is known. The object is in objects, unless there was none in the informer's scope.
	versions map[toolscache.ObjectName]string
	objects  toolscache.Indexer
	// listings has the live lists of namespaces, or of all. A state in versions outranks them.
	listings map[region]listing
	// removed has the objects that we removed. They go by UID, since the answer lacks the version of the removal.
	removed map[types.UID]*mark
	doubts  map[region]*mark
}

// A listing has all the names that a region had at a version.
type listing struct {
	version string
	names   sets.Set[toolscache.ObjectName]
}

// A mark stands for a removal or a doubt.
type mark struct {
	key toolscache.ObjectName // That of a removed object.
	// until is a version that came after the write, or unknownVersion.
	until string
}

func newOverlay(store toolscache.Indexer) *overlay {
	return &overlay{
		store: store, objects: toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, maps.Clone(store.GetIndexers())),
		versions: map[toolscache.ObjectName]string{}, listings: map[region]listing{},
		removed: map[types.UID]*mark{}, doubts: map[region]*mark{},
	}
}

// storeVersion must be read before the store's objects, so that those are at least as new.
func (o *overlay) storeVersion() string { return o.store.LastStoreSyncResourceVersion() }

// get returns what readers see, or nil.
func (o *overlay) get(key toolscache.ObjectName) any {
	o.mu.RLock()
	defer o.mu.RUnlock()
	at, from := o.storeVersion(), o.store
	if o.isAhead(key, at) {
		from = o.objects
	}
	item, _, _ := from.GetByKey(key.String())
	if !o.shows(item, from, at) {
		return nil
	}
	return item
}

// list returns what readers see of the objects that query finds.
func (o *overlay) list(query func(toolscache.Indexer) ([]any, error)) ([]any, error) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if len(o.versions)+len(o.listings)+len(o.removed) == 0 {
		return query(o.store)
	}
	at := o.storeVersion()
	var shown []any
	for _, from := range []toolscache.Indexer{o.store, o.objects} {
		items, err := query(from)
		if err != nil {
			return nil, err
		}
		shown = append(shown, slices.DeleteFunc(items, func(item any) bool { return !o.shows(item, from, at) })...)
	}
	return shown, nil
}

// shows reports whether readers see an item of the store, or of o.objects, while the store is at a version.
func (o *overlay) shows(item any, from toolscache.Indexer, at string) bool {
	obj, ok := item.(client.Object)
	if !ok {
		return true // controller-runtime's reader reports it.
	}
	key := toolscache.MetaObjectToName(obj)
	if gone := o.removed[obj.GetUID()]; gone != nil && !reached(at, gone.until) {
		return false
	}
	if ahead := o.isAhead(key, at); ahead || from == o.objects {
		return ahead && from == o.objects
	}
	for _, r := range regionsAround(key) {
		if l, ok := o.listings[r]; ok && !reached(at, l.version) && !l.names.Has(key) {
			return false
		}
	}
	return true
}

func (o *overlay) isAhead(key toolscache.ObjectName, at string) bool {
	version, ok := o.versions[key]
	return ok && !reached(at, version)
}

// stores reports whether the store has an object. A transform may have dropped its UID.
func (o *overlay) stores(key toolscache.ObjectName, uid types.UID) bool {
	item, _, _ := o.store.GetByKey(key.String())
	obj, ok := item.(client.Object)
	return ok && (obj.GetUID() == uid || obj.GetUID() == "")
}

// set notes the state of a name at a version: obj, or nil. It reports false for old news, such as a late answer.
func (o *overlay) set(key toolscache.ObjectName, version string, obj client.Object) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	around := regionsAround(key)
	for _, known := range []string{o.storeVersion(), o.versions[key], o.listings[around[0]].version, o.listings[around[1]].version} {
		if reached(known, version) {
			return false
		}
	}
	o.forget(key)
	o.versions[key] = version
	if obj != nil {
		_ = o.objects.Add(obj) // It fails only for what has no metadata.
	}
	return true
}

func (o *overlay) forget(key toolscache.ObjectName) {
	delete(o.versions, key)
	if item, ok, _ := o.objects.GetByKey(key.String()); ok {
		_ = o.objects.Delete(item)
	}
}

// setListing notes that a region had no other names. Set the state of each object in it first.
func (o *overlay) setListing(r region, l listing) {
	if key := toolscache.ObjectName(r); r.Name != "" {
		if !l.names.Has(key) {
			o.set(key, l.version, nil)
		}
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.listings[r] = l
	for key, version := range o.versions {
		if r.covers(region(key)) && !l.names.Has(key) && reached(l.version, version) {
			o.forget(key)
		}
	}
}

// remove hides an object that readers saw and that is now gone.
func (o *overlay) remove(key toolscache.ObjectName, uid types.UID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.removed[uid] = &mark{key: key, until: unknownVersion}
}

// sweep drops what a store at a version has reached, and returns the number of objects for which it is still behind.
//
// An informer with a selector can drop an object and get it back, as it works through changes from before our delete.
// Only without a selector does an object's absence show that the informer has seen it go.
func (o *overlay) sweep(at string, hasSelector bool) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, version := range o.versions {
		if reached(at, version) {
			o.forget(key)
		}
	}
	maps.DeleteFunc(o.listings, func(_ region, l listing) bool { return reached(at, l.version) })
	maps.DeleteFunc(o.doubts, func(_ region, d *mark) bool { return reached(at, d.until) })
	behind := len(o.versions)
	for uid, gone := range o.removed {
		switch {
		case reached(at, gone.until):
			delete(o.removed, uid)
		case o.isAhead(gone.key, at):
		case o.stores(gone.key, uid):
			behind++
		case !hasSelector:
			delete(o.removed, uid)
		}
	}
	return behind
}

func (o *overlay) undated() []*mark {
	o.mu.RLock()
	defer o.mu.RUnlock()
	marks := slices.AppendSeq(slices.Collect(maps.Values(o.removed)), maps.Values(o.doubts))
	return slices.DeleteFunc(marks, func(m *mark) bool { return m.until != unknownVersion })
}

func (o *overlay) date(marks []*mark, version string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, m := range marks {
		m.until = version
	}
}
