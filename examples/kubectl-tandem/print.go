package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/inspect"
)

const none = "<none>"

// printable keeps what a user has written in an annotation or an Event from steering the terminal, or faking a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// items is a list as kubectl prints one.
type items[T inspect.Claim | inspect.Orphan | inspect.Finding | fullness] struct {
	Items []T `json:"items"`
}

func printList[T inspect.Claim | inspect.Orphan | inspect.Finding | fullness](out io.Writer, all []T) error {
	return encoder(out).Encode(items[T]{append([]T{}, all...)})
}

func encoder(out io.Writer) *json.Encoder {
	e := json.NewEncoder(out)
	e.SetIndent("", "    ")
	return e
}

func age(since time.Time) string {
	if since.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(time.Since(since))
}

func qualified(namespace, name string) string {
	return cmp.Or(cache.NewObjectName(namespace, name).String(), none)
}

// printAdvice prints the commands as one that can be pasted. Each names its cluster, and stops those after it if it fails.
func (s *session) printAdvice(heading string, advice inspect.Advice) {
	fmt.Fprintln(s.out, printable(heading+advice.Text))
	for i, c := range advice.Commands {
		at, words := s.addressOf(c.Cluster), []string{"kubectl"}
		if at.kubeconfig != "" {
			words = append(words, "--kubeconfig="+at.kubeconfig)
		}
		if at.context != "" {
			words = append(words, "--context="+at.context)
		}
		line := shellLine(slices.Concat(words, c.Args))
		if c.Input != "" {
			line = shellLine([]string{"printf", "%s", c.Input}) + " | " + line
		}
		if i < len(advice.Commands)-1 {
			line += " &&"
		}
		fmt.Fprintln(s.out, "    "+line)
	}
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./=:,%@+-]+$`)

func shellLine(words []string) string {
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(printable(word), "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
