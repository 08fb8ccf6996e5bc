package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestCheckTellsAnOutageFromAnotherCluster(t *testing.T) {
	f := setUp(t, classes{})
	toThird, err := rest.TransportFor(third.syncer)
	f.must(err)
	var replaced atomic.Bool
	proxy := upper.Proxy(t)
	r := f.startWith(proxy.Config(upper.syncer), intercept(lower.syncer, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !replaced.Load() {
			return next.RoundTrip(request)
		}
		request = request.Clone(request.Context())
		request.Header.Del("Authorization")
		request.URL.Host = strings.TrimPrefix(third.syncer.Host, "https://")
		return toThird.RoundTrip(request)
	}), f.options)
	f.provision("db")
	f.must(r.Check(t.Context()))
	none(t, "refused requests", r.requests().Refused())

	proxy.Cut()
	err = r.Check(t.Context())
	f.assertFails(err, "the upper cluster")
	equal(t, "an outage calls for a fresh start", errors.Is(err, syncer.ErrStartAfresh), false)
	proxy.Restore()
	harness.Eventually(t, "the check to pass", func() error { return r.Check(t.Context()) })

	r.mayGiveUp = true
	replaced.Store(true)
	err = r.Check(t.Context())
	f.assertFails(err, "the lower cluster: it is another than at the start")
	equal(t, "another cluster calls for a fresh start", errors.Is(err, syncer.ErrStartAfresh), true)
}

// hurriedClock makes a ticker of less than an hour tick every 200 ms.
type hurriedClock struct{ clock.RealClock }

func (c hurriedClock) NewTicker(period time.Duration) clock.Ticker {
	if period < time.Hour {
		period = 200 * time.Millisecond
	}
	return c.RealClock.NewTicker(period)
}

func TestEventThatNeedsAPersonIsRepeatedWithinTheHour(t *testing.T) {
	f := setUp(t, classes{})
	f.options.Clock = hurriedClock{}
	f.down.addClaim("db")
	f.start()
	f.up.addClaim("db")
	expired := f.up.awaitEvent("db", "LowerNameTaken", "")
	f.must(upper.Client.CoreV1().Events(f.id).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	equal(t, "message", f.up.awaitEvent("db", "LowerNameTaken", "").Message, expired.Message)
}

func TestRefusedEventIsTriedAgain(t *testing.T) {
	f := setUp(t, classes{})
	var tries atomic.Int32
	f.startWith(intercept(upper.syncer, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, path.Join(f.id, "events")) && tries.Add(1) == 1 {
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{}, Body: http.NoBody, Request: request}, nil
		}
		return next.RoundTrip(request)
	}), lower.syncer, f.options)
	f.up.addClaim("db", from("snapshot.storage.k8s.io", "VolumeSnapshot", "monday"))
	f.up.awaitEvent("db", "Unservable", "")
	equal(t, "tries", tries.Load(), 2)
}

// client-go's recorder, which a host may pass, drops all but the first 25 warnings about an object.
func TestRelayedWarningsDoNotCrowdOutOurOwn(t *testing.T) {
	f := setUp(t, classes{})
	broadcaster := record.NewBroadcaster(record.WithContext(t.Context()))
	broadcaster.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: upper.Client.CoreV1().Events("")})
	f.options.Recorder = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "tandem-syncer"})
	r := f.start()
	_, data := f.provision("db")
	claim := f.down.claim("db")
	for i := range 40 {
		_, err := lower.Client.CoreV1().Events(f.id).Create(t.Context(), &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{GenerateName: "noise-"},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: f.id, Name: "db", UID: claim.UID},
			Type:           corev1.EventTypeWarning, Reason: fmt.Sprint("Noise", i), Message: "noise",
		}, metav1.CreateOptions{})
		f.must(err)
	}
	await(f.up, "relayed warnings", func() ([]corev1.Event, error) { return f.up.events("db") }, func(all []corev1.Event) bool {
		return slices.ContainsFunc(all, func(e corev1.Event) bool { return strings.HasPrefix(e.Reason, "Noise") })
	})
	r.awaitResyncs()
	f.down.deleteVolume(data.volume)
	f.up.awaitEvent("db", "DeletedBelow", "copy the data off")
}

// Nothing can delete an NFS volume, so the lower controller manager marks it Failed.
func TestFailedDeletionOfTheDiskShowsUpstairs(t *testing.T) {
	f := setUp(t, classes{})
	f.options.Classes[f.id] = f.id + "-static"
	f.down.addVolume(f.id, func(v *pv) { v.Spec.StorageClassName, v.Spec.PersistentVolumeReclaimPolicy = f.id+"-static", remove })
	r := f.start()
	f.up.addClaim("db")
	volume := f.up.awaitBound("db").Spec.VolumeName
	f.down.awaitHolder("db")
	f.up.deleteClaim("db")
	failed := f.down.awaitPhase(f.id, corev1.VolumeFailed)
	f.up.awaitVolumeEvent(volume, "DiskNotDeleted", "lower volume "+f.id+" should have been deleted with its claim, and is still there: "+failed.Status.Message)
	r.assertQuiet()
	equal(t, "deletion time of the upper volume", f.up.volume(volume).DeletionTimestamp, nil)

	f.down.deleteVolume(f.id)
	f.up.awaitNoVolume(volume)
}
