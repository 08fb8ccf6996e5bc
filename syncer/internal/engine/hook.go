package engine

import (
	"context"
	"fmt"
	"time"
)

// hookTimeout is the deadline of one call of a host's hook.
const hookTimeout = 30 * time.Second

// CallHook calls a function of the host with a deadline. One that ignores its context and hangs is left behind on its
// goroutine, so that it holds no worker.
func CallHook[T any](ctx context.Context, name string, hook func(context.Context) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	done := make(chan outcome, 1)
	go func() {
		value, err := hook(ctx)
		done <- outcome{value, err}
	}()
	// The wait does not end with ctx, so that a hook which honours it has returned before the syncer does.
	limit := time.NewTimer(hookTimeout + time.Second)
	defer limit.Stop()
	var result outcome
	select {
	case result = <-done:
	case <-limit.C:
		result.err = fmt.Errorf("the host's %s did not return within %s", name, hookTimeout)
	}
	if result.err != nil {
		return result.value, Refusal(result.err)
	}
	return result.value, nil
}
