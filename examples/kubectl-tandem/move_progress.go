package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tandem/tandem/syncer/move"
)

// progress shows where a move stands: on a terminal in a line that is written over, and elsewhere in plain lines.
type progress struct {
	out      io.Writer
	terminal bool
	now      func() time.Time

	last           move.Progress
	began, printed time.Time
	midLine        bool
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out, now: time.Now}
	if file, isFile := out.(*os.File); isFile {
		info, err := file.Stat()
		p.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return p
}

func (p *progress) show(at move.Progress) {
	const plainPeriod = 10 * time.Second
	now, newStage := p.now(), at.Claim != p.last.Claim || at.Stage != p.last.Stage
	justEnded := at.Sent >= at.Total && p.last.Sent < at.Total
	if p.last = at; newStage {
		p.endLine()
		p.began = now
	} else if at.Stage != move.Copying || !p.terminal && !justEnded && now.Sub(p.printed) < plainPeriod {
		return
	}
	p.printed = now
	line := fmt.Sprintf("%s: %s%s", at.Claim, at.Stage, amounts(at, now.Sub(p.began)))
	if p.midLine = p.terminal; p.terminal {
		fmt.Fprint(p.out, "\r"+line+"\x1b[K")
	} else {
		fmt.Fprintln(p.out, line)
	}
}

func (p *progress) endLine() {
	if p.midLine {
		fmt.Fprintln(p.out)
	}
	p.midLine = false
}

func amounts(at move.Progress, spent time.Duration) string {
	if at.Stage != move.Copying {
		return ""
	}
	text := fmt.Sprintf(" %s of %s", byteSize(at.Sent), byteSize(at.Total))
	if at.Sent == 0 || spent <= 0 {
		return text
	}
	rate := float64(at.Sent) / spent.Seconds()
	left := time.Duration(float64(max(at.Total-at.Sent, 0))/rate) * time.Second
	return fmt.Sprintf("%s, %s/s, %s left", text, byteSize(int64(rate)), left)
}
