package metrics

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tandem/tandem/finalizer"
	"github.com/tandem/tandem/syncer"
)

// scrape returns each sample's value by its name and labels.
func scrape(t *testing.T, collectors ...prometheus.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	samples := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			if (metric.Counter != nil) != strings.HasSuffix(name, "_total") {
				t.Errorf("%s is a %s", name, family.GetType())
			}
			for _, label := range metric.GetLabel() {
				name += fmt.Sprintf(" %s=%s", label.GetName(), label.GetValue())
			}
			if summary := metric.GetSummary(); summary != nil {
				samples[name+"_count"], samples[name+"_sum"] = float64(summary.GetSampleCount()), summary.GetSampleSum()
			} else {
				samples[name] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			}
		}
	}
	return samples
}

// leaves lists the fields of a struct, with those of the structs in it in their place.
func leaves(of reflect.Type, path []int) (all []reflect.StructField) {
	for field := range of.Fields() {
		if field.Index = slices.Concat(path, field.Index); field.Type.Kind() == reflect.Struct {
			all = append(all, leaves(field.Type, field.Index)...)
		} else {
			all = append(all, field)
		}
	}
	return all
}

// checkFields sets each field of S alone, and wants it to show in exactly one sample, which no other field shows in.
func checkFields[S any](t *testing.T, newCollector func(func() S, prometheus.Labels) prometheus.Collector) {
	shownBy := map[string]string{}
	for _, field := range leaves(reflect.TypeFor[S](), nil) {
		var stats S
		switch value := reflect.ValueOf(&stats).Elem().FieldByIndex(field.Index); {
		case field.Type == reflect.TypeFor[time.Duration]():
			value.SetInt(int64(time.Second))
		case value.CanInt():
			value.SetInt(1)
		case value.CanUint():
			value.SetUint(1)
		case value.Kind() == reflect.Bool:
			value.SetBool(true)
		default:
			t.Fatalf("%T.%s has a type that this test cannot set", stats, field.Name)
		}
		var changed []string
		for name, value := range scrape(t, newCollector(func() S { return stats }, nil)) {
			if value == 1 {
				changed = append(changed, name)
			}
		}
		if len(changed) != 1 || shownBy[changed[0]] != "" {
			t.Errorf("%T.%s needs a metric of its own in collectors.go, and shows in %v", stats, field.Name, changed)
			continue
		}
		shownBy[changed[0]] = field.Name
	}
}

func TestEveryFieldOfEveryStatsHasAMetric(t *testing.T) {
	checkFields(t, Syncer)
	checkFields(t, AssumeCache)
	checkFields(t, VersionCache)
	checkFields(t, Guard)
	checkFields(t, References)
}

func TestReleasedNamesKeepTheirMeaning(t *testing.T) {
	samples := scrape(t, Syncer(func() syncer.Stats {
		return syncer.Stats{
			Pending: 1, Bound: 2, Releasing: 3, Retained: 4, Lost: 5, Orphans: 6,
			Reconciles: 7, Reads: 8, Writes: 9, Errors: 10, Binds: 11, BindTime: 12 * time.Second,
		}
	}, nil))
	for i, name := range strings.Fields(`pending_claims bound_claims releasing_volumes retained_volumes lost_volumes orphans
		reconciles_total reads_total writes_total errors_total bind_seconds_count bind_seconds_sum`) {
		if got := samples["tandem_syncer_"+name]; got != float64(i+1) {
			t.Errorf("tandem_syncer_%s is %v, want %d", name, got, i+1)
		}
	}
}

func TestLabelsTellInstancesApart(t *testing.T) {
	guard := func(name string, blocked int) prometheus.Collector {
		return Guard(func() finalizer.Stats { return finalizer.Stats{Blocked: blocked} }, prometheus.Labels{"finalizer": name})
	}
	samples := scrape(t, guard("a", 1), guard("b", 2))
	if samples["tandem_finalizer_blocked_objects finalizer=a"] != 1 || samples["tandem_finalizer_blocked_objects finalizer=b"] != 2 {
		t.Errorf("got %v", samples)
	}
}

func TestBadArgumentsFailAtRegistration(t *testing.T) {
	for cause, collector := range map[string]prometheus.Collector{
		"stats function is nil":  Guard(nil, nil),
		"not a valid label name": Guard(func() finalizer.Stats { return finalizer.Stats{} }, prometheus.Labels{"__name": "a"}),
	} {
		if err := prometheus.NewRegistry().Register(collector); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
