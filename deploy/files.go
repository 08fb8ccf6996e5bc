// Package deploy holds the syncer's manifests, so that a program can print them without a checkout.
package deploy

import (
	"embed"
	"io/fs"
)

//go:embed upper*.yaml lower*.yaml syncer/deployment.yaml
var files embed.FS

// Files returns the plain manifests of this folder, such as "upper.yaml", and "syncer/deployment.yaml".
func Files() fs.FS { return files }
