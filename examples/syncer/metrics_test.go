package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tandem/tandem/syncer"
)

// test/production holds the same two files to the Prometheus collector.
func TestEachCountIsWrittenUnderItsName(t *testing.T) {
	input, err := os.ReadFile("testdata/stats.json")
	if err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile("testdata/metrics.txt")
	if err != nil {
		t.Fatal(err)
	}
	var stats syncer.Stats
	if err := json.Unmarshal(input, &stats); err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	writeMetrics(&got, stats)
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Error(diff)
	}
}
