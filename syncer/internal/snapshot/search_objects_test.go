package snapshot

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// A slot stands for a kind and a name. Each gets one when an object of that name is first created.
const slotCount = 16

// objects has the number of the version in each slot, or zero. Equal versions have one number.
type objects [slotCount]uint16

// servers is what both clusters and the lower driver have stored.
type servers struct {
	objects objects
	// created counts the objects that each slot has had, and gives the UIDs.
	created [slotCount]uint8
	// data is set for the slot of a lower content whose data the driver has. It outlives the content.
	data  [slotCount]bool
	hours uint8
	history
}

func (at *servers) now() time.Time {
	return time.Date(2026, 1, 1, int(at.hours), 0, 0, 0, time.UTC)
}

// store has every version of every object. None is ever changed.
type store struct {
	slots    []loop.Key
	slotOf   map[loop.Key]int
	versions []loop.Object
	numbers  map[string]uint16
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyOf(kind plan.Objects, obj loop.Object) loop.Key {
	return loop.Key{Kind: kind, Name: cache.MetaObjectToName(obj)}
}

func (st *store) slot(key loop.Key) int {
	if _, known := st.slotOf[key]; !known {
		st.slotOf[key], st.slots = len(st.slots), append(st.slots, key)
	}
	return st.slotOf[key]
}

func (st *store) number(obj loop.Object) uint16 {
	text := string(must(json.Marshal(obj)))
	if st.numbers[text] == 0 {
		st.numbers[text], st.versions = uint16(len(st.versions)), append(st.versions, obj)
	}
	return st.numbers[text]
}

// lookUp returns nil for an object that does not exist.
func lookUp[T loop.Object](st *store, in *objects, kind plan.Objects, name cache.ObjectName) (obj T) {
	if slot, known := st.slotOf[loop.Key{Kind: kind, Name: name}]; known && in[slot] != 0 {
		return st.versions[in[slot]].(T)
	}
	return obj
}

func allOf[T loop.Object](st *store, in *objects, kinds plan.Objects) (all []T) {
	for slot, key := range st.slots {
		if key.Kind&kinds != 0 && in[slot] != 0 {
			all = append(all, st.versions[in[slot]].(T))
		}
	}
	return all
}

func copyOf[T loop.Object](obj T) T { return any(obj).(runtime.Object).DeepCopyObject().(T) }

// update, create, remove and patch are the API server. Each returns what is stored afterwards.
func (st *store) update(at servers, kind plan.Objects, obj loop.Object) servers {
	slot := st.slot(keyOf(kind, obj))
	if at.objects[slot] = 0; !record.Terminating(obj) || len(obj.GetFinalizers()) > 0 {
		at.objects[slot] = st.number(obj)
	}
	return at
}

func (st *store) create(at servers, kind plan.Objects, obj loop.Object) servers {
	obj = copyOf(obj)
	slot := st.slot(keyOf(kind, obj))
	at.created[slot]++
	obj.SetUID(types.UID(fmt.Sprintf("uid-%d-%d", slot, at.created[slot])))
	obj.SetCreationTimestamp(metav1.NewTime(at.now()))
	return st.update(at, kind, obj)
}

func (st *store) remove(at servers, kind plan.Objects, obj loop.Object) servers {
	obj = copyOf(obj)
	obj.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
	return st.update(at, kind, obj)
}

func (st *store) patch(at servers, kind plan.Objects, obj loop.Object, patch string) servers {
	patched := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(loop.Object)
	if err := json.Unmarshal(must(jsonpatch.MergePatch(must(json.Marshal(obj)), []byte(patch))), patched); err != nil {
		panic(err)
	}
	return st.update(at, kind, patched)
}

func changed[T loop.Object](obj T, change func(T)) T {
	obj = copyOf(obj)
	change(obj)
	return obj
}
