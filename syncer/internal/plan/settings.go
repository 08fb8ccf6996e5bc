package plan

import (
	"time"

	volumehelper "k8s.io/component-helpers/storage/volume"
)

// Settings are the host's options that the plan depends on. syncer.Options describes them.
type Settings struct {
	Owner                     string
	Classes, AttributeClasses map[string]string
	// ServeNamespace and CopyKey are pure.
	ServeNamespace, CopyKey func(string) bool
	// LowerScope is the namespace that the lower informers are limited to, if they are.
	LowerScope                                      string
	DisableNamespaceCreation, DisableLowerFinalizer bool
	// MapsDataSources is set if the host has a hook for data sources other than claims.
	MapsDataSources bool
	// EmptyClaimsWait is set if a claim without a data source waits for its disk too, which a placeholder has made.
	EmptyClaimsWait              bool
	Mirror                       bool
	DeleteOrphansAfter, Patience time.Duration
}

// Serves reports whether a claim's class and namespace are among those we take on.
func (s *Settings) Serves(claim *pvc) bool {
	_, mapped := s.Classes[volumehelper.GetPersistentVolumeClaimClass(claim)]
	return mapped && volumehelper.PersistentVolumeClaimHasClass(claim) && s.ServeNamespace(claim.Namespace)
}
