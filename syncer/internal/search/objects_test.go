package search

import (
	"encoding/json"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/loop"
)

type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

type cluster uint8

const (
	upper  cluster = iota
	second         // Another upper cluster, which a backup of the first can be restored into.
	lower
	bottom // In a chain, the cluster that serves the lower one.
	clusterCount
)

func (c cluster) String() string { return [...]string{"upper", "second", "lower", "bottom"}[c] }

func (c cluster) id() types.UID { return types.UID(c.String()) }

// place is where an object is stored. Only claims have a namespace.
type place struct {
	cluster cluster
	cache.ObjectName
}

const namespace = "default"

func claimAt(c cluster, name string) place  { return place{c, cache.NewObjectName(namespace, name)} }
func volumeAt(c cluster, name string) place { return place{c, cache.NewObjectName("", name)} }

func (p place) holdsClaims() bool { return p.Namespace != "" }

func (p place) String() string {
	if p.holdsClaims() {
		return fmt.Sprintf("%s claim %s", p.cluster, p.Name)
	}
	return fmt.Sprintf("%s volume %s", p.cluster, p.Name)
}

// slot numbers the places that a search has come across.
type slot uint8

const maxSlots = 16

type slotSet uint16

func (set slotSet) first() slot { return slot(bits.TrailingZeros16(uint16(set))) }

func (set slotSet) all(yield func(slot) bool) {
	for set != 0 && yield(set.first()) {
		set &= set - 1
	}
}

// ref numbers the objects that a search has come across. Zero is no object.
type ref uint16

// contents is what each place holds.
type contents [maxSlots]ref

// object is a claim or a volume. It is never changed. Its number is its resource version, so a version comes back
// with its contents. That lets some writes succeed which a real server would refuse, and none fail which it would accept.
type object struct {
	claim  *pvc
	volume *pv
	*metav1.ObjectMeta
}

func claimObject(c *pvc) object { return object{claim: c, ObjectMeta: &c.ObjectMeta} }
func volumeObject(v *pv) object { return object{volume: v, ObjectMeta: &v.ObjectMeta} }

func (o object) clone() object {
	if o.claim != nil {
		return claimObject(o.claim.DeepCopy())
	}
	return volumeObject(o.volume.DeepCopy())
}

// api returns nil for no object.
func (o object) api() loop.Object {
	switch {
	case o.claim != nil:
		return o.claim
	case o.volume != nil:
		return o.volume
	}
	return nil
}

func (o object) terminating() bool { return o.DeletionTimestamp != nil }

func (o object) encode() []byte {
	if o.claim != nil {
		return must(json.Marshal(o.claim))
	}
	return must(json.Marshal(o.volume))
}

// patched applies a merge patch.
func (o object) patched(patch string) object {
	text := must(jsonpatch.MergePatch(o.encode(), []byte(patch)))
	if o.claim != nil {
		return claimObject(decode[pvc](text))
	}
	return volumeObject(decode[pv](text))
}

func decode[T pvc | pv](text []byte) *T {
	obj := new(T)
	return must(obj, json.Unmarshal(text, obj))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// table numbers values by a key. Number zero is the zero value, with the zero key.
type table[N ~uint16 | ~uint32, K comparable, V any] struct {
	numbers map[K]N
	values  []V
}

func newTable[N ~uint16 | ~uint32, K comparable, V any]() table[N, K, V] {
	var none K
	return table[N, K, V]{map[K]N{none: 0}, make([]V, 1)}
}

func (t *table[N, K, V]) number(key K, value V) N {
	n, found := t.numbers[key]
	if !found {
		if int(N(len(t.values))) != len(t.values) {
			panic(fmt.Sprintf("the search has met too many values of type %T: lower its bounds", value))
		}
		n = N(len(t.values))
		t.numbers[key], t.values = n, append(t.values, value)
	}
	return n
}

// store holds each object once, so that a state is a few small numbers, and remembers what each edit makes of it.
type store struct {
	places          []place
	claims, volumes [clusterCount]slotSet
	objects         table[ref, string, object]
	edits           map[edit]ref
}

// edit identifies a change to an object. The change may depend on nothing but these fields.
type edit struct {
	of, with ref
	what     string
	n        uint8
}

func newStore() store {
	return store{objects: newTable[ref, string, object](), edits: map[edit]ref{}}
}

func (st *store) slotOf(p place) slot {
	if i := slices.Index(st.places, p); i >= 0 {
		return slot(i)
	}
	at := slot(len(st.places))
	if at == maxSlots {
		panic(fmt.Sprintf("there is no slot for %s beside %s: lower the bounds", p, st.places))
	}
	if st.places = append(st.places, p); p.holdsClaims() {
		st.claims[p.cluster] |= 1 << at
	} else {
		st.volumes[p.cluster] |= 1 << at
	}
	return at
}

func (st *store) slotsIn(c cluster) slotSet { return st.claims[c] | st.volumes[c] }

// find takes no slot for a place that has never held anything.
func (st *store) find(in *contents, p place) ref {
	if i := slices.Index(st.places, p); i >= 0 {
		return in[i]
	}
	return 0
}

func (st *store) get(r ref) object { return st.objects.values[r] }
func (st *store) claim(r ref) *pvc { return st.objects.values[r].claim }
func (st *store) volume(r ref) *pv { return st.objects.values[r].volume }

// intern takes an object that nobody else has.
func (st *store) intern(o object) ref {
	o.ResourceVersion = ""
	r := st.objects.number(string(o.encode()), o)
	o.ResourceVersion = strconv.Itoa(int(r))
	return r
}

func (st *store) memoized(e edit, build func() object) ref {
	r, found := st.edits[e]
	if !found {
		r = st.intern(build())
		st.edits[e] = r
	}
	return r
}

// edited returns a changed copy of e.of.
func (st *store) edited(e edit, change func(object)) ref {
	return st.memoized(e, func() object {
		o := st.get(e.of).clone()
		change(o)
		return o
	})
}
