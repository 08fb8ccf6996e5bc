package inspect

import (
	"cmp"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Severity says how much a Finding matters.
type Severity string

// The severities.
const (
	// SeverityError keeps claims from being served as the options ask.
	SeverityError Severity = "Error"
	// SeverityWarning may be intended, or could not be checked.
	SeverityWarning Severity = "Warning"
)

// Finding is something that Check has found wrong.
type Finding struct {
	Severity Severity `json:"severity"`
	Problem  string   `json:"problem"`
	Fix      Advice   `json:"fix"`
}

func (c *checker) report(severity Severity, fix Advice, format string, args ...any) {
	c.findings = append(c.findings, Finding{Severity: severity, Problem: fmt.Sprintf(format, args...), Fix: fix})
}

// readable reports whether a read has succeeded. One that was forbidden becomes a finding, and any other ends the check.
func (c *checker) readable(what string, err error) bool {
	if apierrors.IsForbidden(err) {
		c.report(SeverityWarning, advise("Run the check with an administrator's credentials."),
			"%s could not be checked: %s", what, strings.TrimPrefix(err.Error(), "inspect: "))
	} else {
		c.err = cmp.Or(c.err, err)
	}
	return err == nil
}
