package main

import (
	"cmp"
	"runtime/debug"
)

// version is set by the linker where the build cannot see the repository, as in the Containerfile.
var version string

func versionLine() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "syncer " + cmp.Or(version, "(unknown)")
	}
	return "syncer " + cmp.Or(version, info.Main.Version, "(unknown)") + " " + info.GoVersion
}
