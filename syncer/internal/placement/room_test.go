package placement

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func report(zone, total, largest string) *storageCapacity {
	parse := func(text string) *resource.Quantity {
		if text == "" {
			return nil
		}
		return new(resource.MustParse(text))
	}
	r := &storageCapacity{Capacity: parse(total), MaximumVolumeSize: parse(largest)}
	if zone != "" {
		r.NodeTopology = &metav1.LabelSelector{MatchLabels: map[string]string{"zone": zone}}
	}
	return r
}

func TestRoomIsTheLargestVolumeAndTheSum(t *testing.T) {
	for name, c := range map[string]struct {
		reports []*storageCapacity
		want    room
	}{
		"nothing reported":     {nil, room{}},
		"full":                 {[]*storageCapacity{report("a", "0", "")}, room{}},
		"two zones":            {[]*storageCapacity{report("a", "10", ""), report("b", "30", "20")}, room{20, 40}},
		"a fixed limit":        {[]*storageCapacity{report("a", "10", "1000")}, room{1000, 10}},
		"only a limit":         {[]*storageCapacity{report("a", "", "7")}, room{7, 7}},
		"a zone twice":         {[]*storageCapacity{report("a", "10", ""), report("a", "9", "")}, room{10, 10}},
		"out of reach":         {[]*storageCapacity{report("", "10", "")}, room{}},
		"beyond any int64 sum": {[]*storageCapacity{report("a", "7Ei", ""), report("b", "1e30", "")}, room{ample, ample}},
	} {
		if got := roomBelow(c.reports); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyAChangeThatMattersIsWritten(t *testing.T) {
	for now, want := range map[room]bool{
		{100, 1000}: false, {95, 950}: false, {100, 1050}: false, {101, 1000}: true, {80, 1000}: true, {100, 800}: true, {}: true,
	} {
		if got := now.outdates(room{100, 1000}); got != want {
			t.Errorf("%v: got %t, want %t", now, got, want)
		}
	}
}

func TestEndlessRefusalsLeaveTheOthersTheirTurn(t *testing.T) {
	const patience = 10 * time.Second
	var p pause
	var lengths []time.Duration
	for now := time.Unix(1e6, 0); len(lengths) < 5; now = now.Add(time.Second) {
		next := p.refused(now, patience)
		if next.latest != p.latest {
			if lengths = append(lengths, next.length); now.Sub(p.until) < patience {
				t.Errorf("a pause began %s after the last", now.Sub(p.until))
			}
		}
		if turn := p.turnLeft(now, patience); (turn > 0) == next.until.After(now) {
			t.Errorf("%s of the others' turn is left, and a refusal hides the room for %s", turn, next.until.Sub(now))
		}
		if p = next; p.until.After(p.latest) {
			t.Fatal("a pause has outgrown its bound")
		}
	}
	if lengths[0] != patience || lengths[1] != 2*patience || lengths[4] != longestPause*patience {
		t.Errorf("the pauses were %v", lengths)
	}
	if calm := p.refused(p.until.Add(time.Hour), patience); calm.length != patience {
		t.Errorf("after a calm hour, the pause is %s", calm.length)
	}
}
