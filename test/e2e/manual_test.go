package e2e

import (
	"os"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// The helpers here let a test do just what the manual or an Event says, with the real kubectl.

// shell runs a script in which kubectl reaches this side's cluster, and returns its output.
func (s side) shell(script string, variables ...string) string {
	s.t.Helper()
	return harness.Shell(s.t, script, append(variables, "KUBECONFIG="+s.Kubeconfig)...)
}

// runbook runs one block of a runbook for the claim db. A variable given here replaces the fixture's.
func (f *fixture) runbook(heading string, block int, variables ...string) string {
	f.Helper()
	return harness.Shell(f, harness.Runbook(f, heading, block), append([]string{
		"UPPER=" + f.up.Kubeconfig, "LOWER=" + f.down.Kubeconfig, "OWNER=" + f.options.Owner, "NS=" + f.id, "CLAIM=db",
	}, variables...)...)
}

// follow runs the command that an Event ends with, and fails if the Event advises a deletion.
func (s side) follow(event corev1.Event) {
	s.t.Helper()
	_, command, found := strings.Cut(event.Message, "in the lower cluster: ")
	if !found || regexp.MustCompile(`(?i)\bdelete\b`).MatchString(event.Message) {
		s.t.Fatalf("want a command and no advice to delete, got: %s", event.Message)
	}
	s.shell(command)
}

func (s side) offer(claim, value string) {
	s.t.Helper()
	s.patchClaim(claim, `{"metadata":{"annotations":{%q:%q}}}`, syncer.OfferAnnotation, value)
}

// offerTo is the value that offers a lower claim to one of the fixture's upper claims.
func (f *fixture) offerTo(claim string) string { return f.options.Owner + "/" + f.id + "/" + claim }

// addDatabase makes a bound claim that is not the syncer's, with data.
func (s side) addDatabase(name string, edits ...func(*pvc)) file {
	s.t.Helper()
	s.addClaim(name, edits...)
	return s.write(name)
}

// addCopy makes a claim with a new disk that holds a copy of the data, as a restore from a snapshot does.
func (s side) addCopy(name string, data file, edits ...func(*pvc)) file {
	s.t.Helper()
	s.addClaim(name, edits...)
	copied := s.fileOf(name)
	copied.content = data.content
	s.must(os.WriteFile(copied.path, []byte(copied.content), 0o600))
	return copied
}

// assertNoEvent fails if the syncer has recorded an Event on a claim whose type or reason is one of these.
func (s side) assertNoEvent(name string, typesOrReasons ...string) {
	s.t.Helper()
	all, err := s.events(name)
	s.must(err)
	for _, event := range all {
		for _, unwanted := range typesOrReasons {
			if event.Type == unwanted || event.Reason == unwanted {
				s.t.Errorf("claim %s has the Event %s: %s", name, event.Reason, event.Message)
			}
		}
	}
}
