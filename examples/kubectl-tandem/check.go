package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/inspect"
)

func checkFlags(flags *flag.FlagSet, s *session) {
	lowerFlags(flags, s)
	s.syncer.addFlags(flags)
	flags.StringVar(&s.account, "account", installNamespace+"/"+installAccount,
		"service account whose permissions are checked, as `NAMESPACE/NAME`; if empty, those of the kubeconfigs")
}

func checkOptions(s *session) (all inspect.CheckOptions, err error) {
	all.Account, err = cache.ParseObjectName(s.account)
	if err != nil || s.account != "" && (all.Account.Namespace == "" || all.Account.Name == "") {
		return all, errors.New("--account needs NAMESPACE/NAME")
	}
	if all.WatchesPods = s.syncer.project; s.syncer.leaderElect {
		all.LeaseNamespace = s.syncer.leaseNamespace
	}
	all.Syncer, err = s.syncer.resolve()
	return all, err
}

// check fails if a finding is an error, so that a script can stop there.
func check(ctx context.Context, s *session) error {
	options, err := checkOptions(s)
	if err != nil {
		return err
	}
	upper, lower, err := s.connectBoth()
	if err != nil {
		return err
	}
	if s.account == "" { // The kubeconfigs are then the syncer's own.
		config, err := s.addressOf(inspect.Lower).config().ClientConfig()
		if err != nil {
			return err
		}
		options.LowerToken = config.BearerToken
	}
	findings, err := inspect.Check(ctx, upper, lower, options)
	if err != nil {
		return err
	}
	switch {
	case s.json:
		if err := printList(s.out, findings); err != nil {
			return err
		}
	case len(findings) == 0:
		fmt.Fprintln(s.out, "No problems found.")
	default:
		for _, f := range findings {
			fmt.Fprintf(s.out, "%s: %s\n", f.Severity, printable(f.Problem))
			s.printAdvice("  Fix: ", f.Fix)
		}
	}
	if failed := slices.DeleteFunc(findings, func(f inspect.Finding) bool { return f.Severity != inspect.SeverityError }); len(failed) > 0 {
		return errors.New("findings that keep claims from being served: " + strconv.Itoa(len(failed)))
	}
	return nil
}
