package versioncache_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/versioncache"
)

func labelled(obj object, value string) object {
	obj.Labels = map[string]string{"team": value}
	return obj
}

func TestHasLabelLooksAtTheOldAndTheNewObject(t *testing.T) {
	red, blue, plain := labelled(v(1), "red"), labelled(v(1), "blue"), v(1)
	for name, c := range map[string]struct {
		oldObj, newObj metav1.Object
		anyValue, red  bool
	}{
		"added with it":    {nil, red, true, true},
		"added without":    {nil, plain, false, false},
		"label set":        {plain, red, true, true},
		"label removed":    {red, plain, true, true},
		"other value":      {blue, blue, true, false},
		"empty value":      {plain, labelled(v(1), ""), true, false},
		"deleted with it":  {red, nil, true, true},
		"nil with a type":  {object(nil), plain, false, false},
		"never had either": {plain, plain, false, false},
	} {
		if got := versioncache.HasLabel("team")(c.oldObj, c.newObj); got != c.anyValue {
			t.Errorf("%s: got %t for any value", name, got)
		}
		if got := versioncache.HasLabel("team", "green", "red")(c.oldObj, c.newObj); got != c.red {
			t.Errorf("%s: got %t for green or red", name, got)
		}
	}
}

func TestNotStatusOnlyAcceptsEveryOtherChange(t *testing.T) {
	pair := func() (oldObj, newObj object) {
		oldObj, newObj = v(1), v(2)
		oldObj.Generation, newObj.Generation = 1, 1
		return oldObj, newObj
	}
	oldObj, newObj := pair()
	if versioncache.NotStatusOnly(oldObj, newObj) {
		t.Error("accepted a status-only update")
	}
	if !versioncache.NotStatusOnly(nil, newObj) || !versioncache.NotStatusOnly(oldObj, nil) {
		t.Error("dropped an add or a deletion")
	}
	for name, change := range map[string]func(oldObj, newObj object){
		"generation":    func(_, o object) { o.Generation++ },
		"labels":        func(_, o object) { labelled(o, "red") },
		"annotations":   func(_, o object) { o.Annotations = map[string]string{"a": ""} },
		"finalizers":    func(_, o object) { o.Finalizers = []string{"x/y"} },
		"owners":        func(_, o object) { o.OwnerReferences = []metav1.OwnerReference{{UID: "owner"}} },
		"deletion":      func(_, o object) { terminating(o) },
		"UID":           func(_, o object) { o.UID = "second" },
		"resync":        func(p, o object) { o.ResourceVersion = p.ResourceVersion },
		"no generation": func(p, o object) { p.Generation, o.Generation = 0, 0 },
	} {
		oldObj, newObj := pair()
		change(oldObj, newObj)
		if !versioncache.NotStatusOnly(oldObj, newObj) {
			t.Errorf("%s: dropped", name)
		}
	}
}

func TestFiltersComposeWithSkipping(t *testing.T) {
	for _, asPredicates := range []bool{false, true} {
		r := newRig(t, versioncache.Options{Filters: []versioncache.Filter{versioncache.NotStatusOnly, versioncache.HasLabel("team")}})
		if asPredicates {
			r.events = predicates{r.versions, r.recorder}
		}
		r.events.OnAdd(v(3), false)
		update(t, r.versions, v(4), v(5))
		r.events.OnUpdate(v(3), v(5))
		r.expectEntries(t, 0) // A filtered event still ends the write.
		update(t, r.versions, v(5), labelled(v(6), "red"))
		r.events.OnUpdate(v(5), labelled(v(6), "red"))
		r.events.OnUpdate(labelled(v(6), "red"), v(7))
		r.expect(t, "update a 6-7")
		if got, want := r.versions.Stats(), (versioncache.Stats{Skipped: 1, Filtered: 2, Delivered: 1}); got != want {
			t.Errorf("stats are %+v, want %+v", got, want)
		}
	}
}
