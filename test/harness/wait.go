package harness

import (
	"context"
	"fmt"
	"testing"
	"time"
)

// Patience is how long the harness waits for a condition. It is generous because only a failing test waits that long.
const Patience = 90 * time.Second

// Eventually calls check until it returns nil. After Patience it fails the test with the last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	// Not t.Context(): that is already cancelled inside a cleanup.
	if err := Poll(context.Background(), what, check); err != nil {
		t.Fatal(err)
	}
}

// Poll is Eventually for callers that have no test. It also gives up when ctx ends.
func Poll(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s (%w): %w", what, context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
