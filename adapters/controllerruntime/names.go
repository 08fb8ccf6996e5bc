package controllerruntime

import (
	"errors"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/lru"
)

// Names are generated here, in the server's own way, because only a known name can be looked for or sent again.
const (
	suffixLength    = 5
	maxPrefixLength = 63 - suffixLength
	maxCollisions   = 8
	// maxFamiliesInDoubt bounds the memory, for callers that never try again.
	maxFamiliesInDoubt = 4096
)

var errMadeEarlier = errors.New("an earlier create, whose answer was lost, made it after all: read again before creating another")

// createWithGeneratedName sends a create under a name of our choice. If an earlier one of the family is in doubt, it
// takes that name: the server then makes one object for the two requests, whichever of them reaches it.
func (t *writeTransport) createWithGeneratedName(w write) answer {
	f := familyOf(w)
	for collisions := 0; ; collisions++ {
		name, inDoubt := t.doubts.take(f)
		if !inDoubt {
			name = f.prefix[:min(len(f.prefix), maxPrefixLength)] + rand.String(suffixLength)
		}
		named, err := w.withName(name)
		if err != nil {
			return answer{err: err}
		}
		a := t.write(named)
		switch {
		case a.succeeded():
		case a.alreadyExists() && inDoubt:
			// Success would be wrong if the caller has counted that object already, and AlreadyExists is often ignored.
			if t.reread(w.context(), named.key, t.views.covering(w.target)) != nil {
				t.doubts.keep(f, name)
			}
			return answer{err: apierrors.NewConflict(f.resource, name, errMadeEarlier)}
		case a.alreadyExists() && collisions < maxCollisions:
			continue
		case a.lost() || inDoubt:
			t.doubts.keep(f, name)
		}
		return a
	}
}

func (w write) withName(name string) (_ write, err error) {
	w.content = *w.content.DeepCopy()
	w.content.SetName(name)
	w.key.Name, w.nameChosenHere, w.contentType = name, true, runtime.ContentTypeJSON
	w.body, err = w.content.MarshalJSON()
	return w, err
}

// recoverCreate replaces a lost answer with the object, if that can be found.
func (t *writeTransport) recoverCreate(w write, lost answer) answer {
	found, _, err := t.find(w.context(), w.resource, w.key)
	if err != nil || found == nil || familyOf(write{target: w.target, content: *found}) != familyOf(w) {
		return lost
	}
	body, err := found.MarshalJSON()
	if err != nil {
		return lost
	}
	header := http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	return answer{code: http.StatusCreated, header: header, body: body, object: found, recovered: true}
}

// A family is the objects that stand in for each other: the children of one owner under one prefix.
type family struct {
	resource                  schema.GroupResource
	namespace, prefix, owners string
}

func familyOf(w write) family {
	f := family{resource: w.resource.GroupResource(), namespace: w.key.Namespace, prefix: w.content.GetGenerateName()}
	for _, owner := range w.content.GetOwnerReferences() {
		f.owners += string(owner.UID) + " "
	}
	return f
}

// doubts holds the names of creates that may have happened.
type doubts struct {
	mu    sync.Mutex
	names *lru.Cache // From family to []string, which is never empty.
}

func newDoubts() *doubts { return &doubts{names: lru.New(maxFamiliesInDoubt)} }

func (d *doubts) keep(f family, name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	kept, _ := d.names.Get(f)
	names, _ := kept.([]string)
	d.names.Add(f, append(names, name))
}

func (d *doubts) take(f family) (name string, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	kept, ok := d.names.Get(f)
	if !ok {
		return "", false
	}
	names := kept.([]string)
	if len(names) == 1 {
		d.names.Remove(f)
	} else {
		d.names.Add(f, names[1:])
	}
	return names[0], true
}
