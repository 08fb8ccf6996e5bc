package finalizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

// maxReason is the limit of the events.k8s.io API, in bytes.
const maxReason = 128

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

// complete checks the reasons, and fills in the defaults.
func (r *Reasons) complete() error {
	for field, reason := range map[string]*string{
		"DeletionBlocked": &r.DeletionBlocked, "BlockerFailed": &r.BlockerFailed,
		"CleanupPending": &r.CleanupPending, "CleanupFailed": &r.CleanupFailed,
		"ReleaseFailed": &r.ReleaseFailed,
	} {
		if len(*reason) > maxReason || strings.ContainsFunc(*reason, unicode.IsSpace) {
			return fmt.Errorf("Options.Reasons.%s %q is not one word of at most %d bytes", field, *reason, maxReason)
		}
		*reason = cmp.Or(*reason, field)
	}
	return nil
}
