package loop

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// Object is an API object. Plain nil stands for one that does not exist.
type Object = metav1.Object

// Key names one object by Name, or a set of objects by Topic.
type Key struct {
	Kind plan.Objects
	Name cache.ObjectName
	// Topic is one of those that the kind's objects are filed under. With All, Name may have a namespace.
	Topic string
}

// All is the topic of every object.
const All = "all"

// KeysOf returns the keys that lead to an object with these topics. A change of the object wakes whoever asked for one.
func KeysOf(kind plan.Objects, obj Object, topics []string) []Key {
	keys := append(make([]Key, 0, 1+len(topics)), Key{Kind: kind, Name: cache.MetaObjectToName(obj)})
	for _, topic := range topics {
		keys = append(keys, Key{Kind: kind, Topic: topic})
	}
	return keys
}

// Cache is what is known of both clusters without a request: informers, lists, or the search's model. It may be stale.
type Cache interface {
	// Find returns the objects that a key leads to.
	Find(Key) []Object
	// Observed returns an object as the watch has shown it, without our own writes on top.
	Observed(Key) Object
}

// answer is what an API server has said about a key.
type answer struct {
	Key
	objects []Object
}

// Reader is one look at the clusters. It prefers the API servers' answers to the cache, and notes what it was asked.
type Reader struct {
	plan.Attempts
	// SeenDeleted is for the caller to set: the objects that the decision rests on, and that a watch showed being deleted.
	SeenDeleted plan.Objects

	cache   Cache
	answers []answer
	// asked is every key, and evidence those of them that a live read has to cover.
	asked, evidence []Key
}

// Look returns a Reader of the cache alone.
func Look(c Cache, now time.Time) *Reader {
	return &Reader{cache: c, Attempts: plan.Attempts{Now: now}}
}

func (r *Reader) answerTo(key Key) (_ []Object, answered bool) {
	if i := slices.IndexFunc(r.answers, func(a answer) bool { return a.Key == key }); i >= 0 {
		return r.answers[i].objects, true
	}
	return nil, false
}

func (r *Reader) find(key Key) []Object {
	if objects, answered := r.answerTo(key); answered {
		return objects
	}
	return r.cache.Find(key)
}

// Await notes a key without reading it.
func (r *Reader) Await(key Key) { r.asked = append(r.asked, key) }

// Aside runs a look whose objects are no evidence for this decision.
func (r *Reader) Aside(look func()) {
	before := len(r.evidence)
	look()
	r.evidence = r.evidence[:before]
}

// Get returns an object or nil, as evidence: a step that needs a live read of the kind waits for one of this object.
func Get[T Object](r *Reader, kind plan.Objects, name cache.ObjectName) T {
	if name.Name != "" { // No object has the empty name, and a server refuses to look.
		r.evidence = append(r.evidence, Key{Kind: kind, Name: name})
	}
	return Peek[T](r, kind, name)
}

// Peek is Get for an object that is never read live.
func Peek[T Object](r *Reader, kind plan.Objects, name cache.ObjectName) (obj T) {
	key := Key{Kind: kind, Name: name}
	r.Await(key)
	if found := r.find(key); len(found) > 0 {
		return found[0].(T)
	}
	return obj
}

// Observed is Peek without our own writes on top.
func Observed[T Object](r *Reader, kind plan.Objects, name cache.ObjectName) T {
	key := Key{Kind: kind, Name: name}
	r.Await(key)
	found := r.cache.Observed(key)
	if _, answered := r.answerTo(key); answered {
		return Peek[T](r, kind, name)
	}
	obj, _ := found.(T)
	return obj
}

// Find returns the cached objects of a topic, in no order.
func Find[T Object](r *Reader, kind plan.Objects, topic string) []T {
	r.Await(Key{Kind: kind, Topic: topic})
	return typed[T](r.cache.Find(Key{Kind: kind, Topic: topic}))
}

// List returns a live list of a namespace, as evidence. Until a step has needed that, it returns nothing.
func List[T Object](r *Reader, kind plan.Objects, namespace string) (_ []T, listed bool) {
	key := Key{Kind: kind, Name: cache.ObjectName{Namespace: namespace}, Topic: All}
	r.evidence = append(r.evidence, key)
	objects, listed := r.answerTo(key)
	return typed[T](objects), listed
}

// Answered returns the objects of a kind that an API server has shown, which the cache may not.
func Answered[T Object](r *Reader, kind plan.Objects) (all []T) {
	for _, a := range r.answers {
		if a.Kind == kind {
			all = append(all, typed[T](a.objects)...)
		}
	}
	return all
}

func typed[T Object](objects []Object) (all []T) {
	for _, obj := range objects {
		all = append(all, obj.(T))
	}
	return all
}
