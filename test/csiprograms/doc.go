// Package csiprograms is empty. Its go.mod pins the stock CSI programs that the tests run, in a module of their own so
// that their dependencies raise no version in a module that imports the harness.
package csiprograms
