package finalizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

const (
	reasonBlocked        = "DeletionBlocked"
	reasonBlockerFailed  = "BlockerFailed"
	reasonCleanupPending = "CleanupPending"
	reasonCleanupFailed  = "CleanupFailed"
	reasonReleaseFailed  = "ReleaseFailed"

	// maxReason is the limit of the events.k8s.io API, in bytes.
	maxReason = 128
)

// Reasons are the reasons of a guard's Events, for a controller whose users know others already. Each defaults to the
// name of its field.
type Reasons struct {
	// DeletionBlocked is for an object that a blocker holds, and BlockerFailed for a blocker's error.
	DeletionBlocked, BlockerFailed string
	// CleanupPending is for a cleanup that is not done, and CleanupFailed for its error.
	CleanupPending, CleanupFailed string
	// ReleaseFailed is for a patch that the server refused or undid.
	ReleaseFailed string
}

func (r Reasons) byDefault() map[string]string {
	return map[string]string{
		reasonBlocked:        r.DeletionBlocked,
		reasonBlockerFailed:  r.BlockerFailed,
		reasonCleanupPending: r.CleanupPending,
		reasonCleanupFailed:  r.CleanupFailed,
		reasonReleaseFailed:  r.ReleaseFailed,
	}
}

// replace returns what the host has chosen in the place of a default reason.
func (r Reasons) replace(reason string) string { return cmp.Or(r.byDefault()[reason], reason) }

func (r Reasons) validate() error {
	for field, reason := range r.byDefault() {
		if len(reason) > maxReason || strings.ContainsFunc(reason, unicode.IsSpace) {
			return fmt.Errorf("Options.Reasons.%s %q is not one word of at most %d bytes", field, reason, maxReason)
		}
	}
	return nil
}
