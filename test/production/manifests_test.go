package production

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/tandem/tandem/adapters/controllerruntime/metrics"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", path))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

type families map[string]*dto.MetricFamily

func parse(t *testing.T, text string) families {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	all, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func collect(t *testing.T, stats syncer.Stats) families {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.Syncer(func() syncer.Stats { return stats }, nil))
	gathered, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	all := families{}
	for _, family := range gathered {
		all[family.GetName()] = family
	}
	return all
}

// lines are in the text format, and in order.
func (all families) lines(t *testing.T) []string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if _, err := expfmt.MetricFamilyToText(&text, all[name]); err != nil {
			t.Fatal(err)
		}
	}
	return strings.Split(text.String(), "\n")
}

// awaitMetrics waits for a gauge, and compares all but the values with the collector.
func awaitMetrics(t *testing.T, r *replica, gauge string, want float64) {
	t.Helper()
	var scraped families
	harness.Eventually(t, gauge, func() error {
		text, err := r.get("/metrics")
		if scraped = parse(t, text); err == nil && (scraped[gauge] == nil || scraped[gauge].Metric[0].GetGauge().GetValue() != want) {
			return fmt.Errorf("want %v in:\n%s", want, text)
		}
		return err
	})
	isValue := func(line string) bool { return !strings.HasPrefix(line, "#") }
	if diff := cmp.Diff(slices.DeleteFunc(collect(t, syncer.Stats{}).lines(t), isValue), slices.DeleteFunc(scraped.lines(t), isValue)); diff != "" {
		t.Error(diff)
	}
}

// The command's own test shows that it writes metrics.txt for stats.json.
func TestCommandHasTheCollectorsMetrics(t *testing.T) {
	var stats syncer.Stats
	if err := json.Unmarshal(read(t, "examples/syncer/testdata/stats.json"), &stats); err != nil {
		t.Fatal(err)
	}
	for _, counts := range []reflect.Value{reflect.ValueOf(stats), reflect.ValueOf(stats.Snapshots)} {
		for field, value := range counts.Fields() {
			if value.IsZero() {
				t.Errorf("stats.json has no value for %s", field.Name)
			}
		}
	}
	if diff := cmp.Diff(collect(t, stats).lines(t), parse(t, string(read(t, "examples/syncer/testdata/metrics.txt"))).lines(t)); diff != "" {
		t.Error(diff)
	}
}

func TestAlertsNameOnlyMetricsThatExist(t *testing.T) {
	existing := collect(t, syncer.Stats{}).lines(t)
	named := regexp.MustCompile(`tandem_\w+`).FindAllString(string(read(t, "deploy/prometheus/alerts.yaml")), -1)
	if len(named) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, name := range named {
		if !slices.Contains(existing, name+" 0") {
			t.Errorf("there is no metric %s", name)
		}
	}
}

func TestOverlaysHaveTheSamePermissionsAsThePlainManifests(t *testing.T) {
	for _, capability := range []string{"projection", "capacity", "snapshots"} {
		name := "upper-" + capability + ".yaml"
		if !bytes.Equal(read(t, "deploy/"+name), read(t, "deploy/overlays/"+capability+"/"+name)) {
			t.Errorf("copy deploy/%s to deploy/overlays/%s", name, capability)
		}
	}
}
