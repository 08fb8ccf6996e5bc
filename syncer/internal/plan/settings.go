package plan

import (
	"time"

	volumehelper "k8s.io/component-helpers/storage/volume"
)

// Settings are the host's options that the parts share. syncer.Options describes them.
type Settings struct {
	Owner                                      string
	Classes, AttributeClasses, SnapshotClasses map[string]string
	// These three are pure.
	ServeNamespace, CopyKey func(string) bool
	MapNamespace            func(string) string
	// LowerScope is the namespace that the lower informers are limited to, if they are.
	LowerScope                                      string
	DisableNamespaceCreation, DisableLowerFinalizer bool
	// MapsDataSources is set if the host has a hook for data sources other than claims, and MapsSecrets if it has one for secrets.
	MapsDataSources, MapsSecrets bool
	// Projects is set if the host allows new projections, of NFS volumes and of those with one of SharedDrivers.
	Projects      bool
	SharedDrivers []string
	// EmptyClaimsWait is set if a claim without a data source waits for its disk too, which a placeholder has made.
	EmptyClaimsWait    bool
	Mirror             bool
	DeleteOrphansAfter time.Duration
	Waits              Waits
}

// Waits are the durations that follow from Options.Patience.
type Waits struct {
	// Usual is how long a claim may wait before an Event says why.
	Usual time.Duration
	// HandBack is how long a failing claim stays before its selected-node annotation is removed for the first time.
	HandBack time.Duration
	// Poll is the time between two looks at something whose change causes no event.
	Poll time.Duration
	// Turn is how long other syncers leave a claim of an Immediate class to the one that took it, and LongestTurn how long if
	// that one is known to run.
	Turn, LongestTurn time.Duration
	// Driver is how long the lower driver may take to make or to delete a disk. In a cloud that can be most of a minute.
	Driver time.Duration
	// Pause is how long a class first shows no capacity after the lower cluster has refused a claim.
	Pause time.Duration
}

// WaitsFor scales the waits.
func WaitsFor(patience time.Duration) Waits {
	return Waits{
		Usual: patience, HandBack: patience, Poll: patience, Pause: patience,
		Turn: 8 * patience, LongestTurn: 240 * patience, Driver: 4 * patience,
	}
}

// Serves reports whether a claim's class and namespace are among those we take on.
func (s *Settings) Serves(claim *pvc) bool {
	_, mapped := s.Classes[volumehelper.GetPersistentVolumeClaimClass(claim)]
	return mapped && volumehelper.PersistentVolumeClaimHasClass(claim) && s.ServeNamespace(claim.Namespace)
}
