package main

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEachVolumeIsGivenToOneClaim(t *testing.T) {
	client := newCluster()
	var out strings.Builder
	if err := run(t.Context(), client, &out); err != nil {
		t.Fatal(err)
	}
	printed := out.String()
	if strings.Count(printed, " gets ") != volumeCount || strings.Count(printed, " waits") != claimCount-volumeCount {
		t.Fatalf("printed:\n%s", printed)
	}
	volumes, err := client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, pv := range volumes.Items {
		if pv.Spec.ClaimRef == nil || !strings.Contains(printed, fmt.Sprintf("%s gets %s\n", pv.Spec.ClaimRef.Name, pv.Name)) {
			t.Errorf("%s is reserved for %v, but the program printed:\n%s", pv.Name, pv.Spec.ClaimRef, printed)
		}
	}
}
