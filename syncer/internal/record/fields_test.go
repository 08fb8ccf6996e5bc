package record_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Some fields are set only for a moment, or after a rare fault, so no stored cluster in the format's tests has them.
func TestEachFieldOfVersion2KeepsItsNameAndType(t *testing.T) {
	const (
		header  = `{"version":2,"self":"s",`
		claim   = `{"namespace":"ns","name":"db","uid":"u"}`
		holding = `"holders":[{"cluster":"a","volume":"v","claim":"c"}],`
	)
	keepsEachField[record.LowerClaim](t, header+holding+`"uid":"u","upperClaim":`+claim+`,"class":"c","route":["a"],"origin":"offered",`+
		`"retain":true,"binding":true,"sent":{"request":"1Gi","attributeClass":"gold","labels":["l"],"annotations":["a"],"digest":"d"}}`)
	keepsEachField[record.UpperVolume](t, header+`"upperCluster":"a","lowerCluster":"b","lowerClaim":`+claim+
		`,"lowerVolume":{"name":"n","uid":"u","driver":"d","handle":"h"},"upperClaimUID":"c","source":"pvc-s","unprovisioned":true,`+
		`"givenToPod":true,"offered":true,"wrongDisk":true,"formerProvisioner":"p"}`)
	keepsEachField[record.Disk](t, header+holding+`"upperVolume":"v","lowerClaim":`+claim+`,"clonedClaim":`+claim+`,"dropped":"a","leaving":true,"formerPolicy":"Delete","projected":true}`)
}

func keepsEachField[R record.LowerClaim | record.UpperVolume | record.Disk](t *testing.T, text string) {
	t.Helper()
	var stored R
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&stored); err != nil {
		t.Errorf("%T: %v", stored, err)
	}
	for field, value := range reflect.ValueOf(stored).Fields() {
		if value.IsZero() {
			t.Errorf("%T.%s is not in the test's text", stored, field.Name)
		}
	}
}
