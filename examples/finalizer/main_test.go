package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
)

func TestQuotaOutlivesItsBindingAndItsClaimIsTold(t *testing.T) {
	const want = `This cluster is in memory.
Create a quota from a claim, and a binding that refers to it.
  quota: live, with finalizers [example.com/quota]
  claim: Approved
Delete the quota.
  event: Normal DeletionBlocked example.com/quota holds this object while it is blocked by binding team/trial
  quota: terminating, with finalizers [example.com/quota]
  claim: Approved
Delete the binding.
  quota: gone
  claim: Deleted
`
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := tellStory(t.Context(), &out); err != nil {
			t.Fatalf("%v, after:\n%s", err, &out)
		}
		if diff := cmp.Diff(want, out.String()); diff != "" {
			t.Fatalf("output (-want +got):\n%s", diff)
		}
	})
}
