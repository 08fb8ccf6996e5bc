package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

func commonFlags(flags *flag.FlagSet, s *session) {
	flags.StringVar(&s.upper.kubeconfig, "kubeconfig", "", "kubeconfig `file` of the upper cluster (default: KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&s.upper.context, "context", "", "`context` of the upper cluster (default: the current one)")
	flags.DurationVar(&s.timeout, "request-timeout", 30*time.Second, "how long to wait for one request")
	for _, name := range []string{"o", "output"} {
		flags.Func(name, "output `format`: json", func(format string) error {
			if s.json = format == "json"; !s.json {
				return errors.New("the only format is json")
			}
			return nil
		})
	}
}

func lowerFlags(flags *flag.FlagSet, s *session) {
	flags.StringVar(&s.lower.kubeconfig, "lower-kubeconfig", "", "kubeconfig `file` of the lower cluster")
	flags.StringVar(&s.lower.context, "lower-context", "", "`context` of the lower cluster, in that file or else in the upper cluster's")
}

func namespaceFlags(flags *flag.FlagSet, s *session, usage string) {
	flags.StringVar(&s.namespace, "n", "", usage)
	flags.StringVar(&s.namespace, "namespace", "", usage)
}

func allNamespacesFlags(flags *flag.FlagSet, s *session) {
	flags.BoolVar(&s.allNamespaces, "A", false, "all namespaces")
	flags.BoolVar(&s.allNamespaces, "all-namespaces", false, "all namespaces")
}

// parse takes flags before, between and after the words, as kubectl does. It returns flag.ErrHelp once it has printed help.
func parse(args []string, s *session) (command, error) {
	at := commandAt(args)
	if at < 0 || args[at] == "help" {
		printUsage(s.out)
		return command{}, flag.ErrHelp
	}
	i := slices.IndexFunc(commands(), func(c command) bool { return c.name == args[at] })
	if i < 0 {
		return command{}, fmt.Errorf("unknown command %q: see kubectl tandem --help", args[at])
	}
	c := commands()[i]
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	commonFlags(flags, s)
	c.addFlags(flags, s)

	var words []string
	for rest := splitShorthands(slices.Concat(args[:at], args[at+1:]), flags); len(rest) > 0; {
		if err := flags.Parse(rest); errors.Is(err, flag.ErrHelp) {
			fmt.Fprintf(s.out, "%s\n\nUsage: kubectl tandem %s [flags]\n\n", c.purpose, strings.TrimSpace(c.name+" "+c.argument))
			if c.argument == "PART" {
				fmt.Fprint(s.out, installParts+"\n")
			}
			flags.SetOutput(s.out)
			flags.PrintDefaults()
			return c, err
		} else if err != nil {
			return c, fmt.Errorf("%w: see kubectl tandem %s --help", err, c.name)
		}
		if rest = flags.Args(); len(rest) > 0 {
			words, rest = append(words, rest[0]), rest[1:]
		}
	}
	allowed := min(len(c.argument), 1)
	switch {
	case len(words) > allowed:
		return c, fmt.Errorf("unexpected argument %q: see kubectl tandem %s --help", words[allowed], c.name)
	case len(words) == 1 && c.argument == "PART":
		s.argument = words[0]
		return c, nil
	case len(words) == 1:
		s.claim = strings.TrimPrefix(strings.TrimPrefix(words[0], "pvc/"), "persistentvolumeclaim/")
	}
	if s.claim == "" && (c.argument == "CLAIM" || len(words) > 0) {
		return c, fmt.Errorf("%s needs the name of a claim", c.name)
	}
	return c, nil
}

// commandAt finds the first word that is neither a flag nor a flag's value, or returns -1.
func commandAt(args []string) int {
	takesValue := map[string]bool{}
	for _, c := range commands() {
		flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
		commonFlags(flags, &session{})
		c.addFlags(flags, &session{})
		flags.VisitAll(func(f *flag.Flag) {
			_, isBool := f.Value.(interface{ IsBoolFlag() bool })
			takesValue[f.Name] = !isBool
		})
	}
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			return i
		} else if takesValue[strings.TrimLeft(args[i], "-")] {
			i++
		}
	}
	return -1
}

// splitShorthands turns kubectl's -ojson and -nshop into what package flag reads.
func splitShorthands(args []string, flags *flag.FlagSet) []string {
	for i, arg := range args {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "-"), "=")
		if (strings.HasPrefix(arg, "-o") || strings.HasPrefix(arg, "-n")) && flags.Lookup(name) == nil {
			args[i] = arg[:2] + "=" + arg[2:]
		}
	}
	return args
}

func printUsage(out io.Writer) {
	fmt.Fprint(out, "Show what Tandem's syncers serve. Only move changes anything.\n\nUsage: kubectl tandem COMMAND [flags]\n\n")
	for _, c := range commands() {
		fmt.Fprintf(out, "  %-16s%s\n", c.name+" "+c.argument, c.purpose)
	}
	fmt.Fprint(out, "\nThe upper cluster is kubectl's. Name the lower one with --lower-kubeconfig or --lower-context.\nEach command has --help.\n")
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		*list = append(*list, value)
		return nil
	}
}

func addPairTo(pairs *map[string]string) func(string) error {
	*pairs = map[string]string{}
	return func(pair string) error {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return errors.New("it needs two names with = between them")
		}
		if earlier, given := (*pairs)[key]; given && earlier != value {
			return fmt.Errorf("%q was already given as %q", key, earlier)
		}
		(*pairs)[key] = value
		return nil
	}
}
