package engine

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
)

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refusal marks an error that comes from no API server as one for which Refused holds.
func Refusal(err error) error { return refusal{err} }

// Refused reports whether the same request would get the same error again, unlike one from a race or an outage.
func Refused(err error) bool {
	return errors.As(err, new(refusal)) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err)
}

// NewRefusalBackoff spaces the tries of requests that are refused, from a second to about two minutes. They are worth
// trying again at all because a quota can be raised, or a policy changed.
func NewRefusalBackoff[K comparable]() workqueue.TypedRateLimiter[K] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[K](time.Second, 128*time.Second)
}
