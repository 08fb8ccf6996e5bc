package plan_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// describe gives all that a decision writes: the object's name, and each field that changes. A new object is compared
// with its counterpart in the world usual.
func describe(t *testing.T, d plan.Decision, usual *world) string {
	rule := d.Step.Rule()
	switch {
	case rule.Verb == 0:
		return ""
	case rule.Object == plan.TheLowerNamespace:
		return d.Object.GetName()
	case rule.Object&(plan.TheUpperClaim|plan.TheLowerClaim) != 0:
		return describeWrite(t, d, d.Object.(*pvc), &pvc{ObjectMeta: usual.Lower.ObjectMeta, Spec: usual.Lower.Spec})
	case rule.Object == plan.TheLowerVolume:
		return describeWrite(t, d, d.Object.(*pv), &pv{ObjectMeta: usual.Disk.ObjectMeta, Spec: usual.Disk.Spec})
	}
	return describeWrite(t, d, d.Object.(*pv), &pv{ObjectMeta: usual.Volume.ObjectMeta, Spec: usual.Volume.Spec})
}

func describeWrite[T metav1.Object](t *testing.T, d plan.Decision, obj, usual T) string {
	before, after := fieldsOf(t, obj, ""), fieldsOf(t, obj, d.Patch)
	if d.Step.Rule().Verb == record.Create {
		usual.SetUID("")
		before = fieldsOf(t, usual, "")
	}
	changes := []string{obj.GetName()}
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, field := range slices.Sorted(maps.Keys(all)) {
		if value, present := after[field]; !present {
			changes = append(changes, "-"+field)
		} else if value != before[field] {
			changes = append(changes, field+"="+value)
		}
	}
	return strings.Join(changes, " ")
}

// fieldsOf flattens an object after a merge patch, and opens its records. Names leave out what every row would repeat.
func fieldsOf[T metav1.Object](t *testing.T, obj T, patch string) map[string]string {
	text, err := json.Marshal(obj)
	if err == nil && patch != "" {
		text, err = jsonpatch.MergePatch(text, []byte(patch))
	}
	if err != nil {
		t.Fatal(err)
	}
	short := strings.NewReplacer(".metadata.annotations.", "", ".metadata.", "", ".spec.", "", ".status.", "status.", record.KeyPrefix, "",
		"persistentVolumeReclaimPolicy", "policy")
	fields := map[string]string{}
	var flatten func(path string, text json.RawMessage)
	flatten = func(path string, text json.RawMessage) {
		var (
			object map[string]json.RawMessage
			list   []json.RawMessage
			word   string
		)
		switch {
		case json.Unmarshal(text, &object) == nil:
			for key, value := range object {
				flatten(path+"."+key, value)
			}
		case json.Unmarshal(text, &list) == nil:
			for i, value := range list {
				flatten(fmt.Sprintf("%s.%d", path, i), value)
			}
		case json.Unmarshal(text, &word) != nil:
			fields[short.Replace(path)] = string(text)
		case strings.HasSuffix(path, "record"):
			flatten(path, json.RawMessage(word))
		default:
			fields[short.Replace(path)] = short.Replace(word)
		}
	}
	flatten("", text)
	return fields
}

// textOf shows a world's objects and records.
func textOf(t *testing.T, w world) string {
	var lower record.LowerClaim
	if w.Lower != nil {
		lower = w.Lower.Record
	}
	text, err := json.Marshal([]any{w.Claim, w.Volume, w.Record, w.Lower, lower, w.Unmarked, w.Offers, w.Strays, w.Disk, w.DiskRecord})
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
