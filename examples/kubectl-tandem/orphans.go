package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/tandem/tandem/syncer/inspect"
)

func orphansFlags(flags *flag.FlagSet, s *session) {
	namespaceFlags(flags, s, "only the lower claims that were made for this upper `namespace` (default: all orphans)")
	allNamespacesFlags(flags, s)
	lowerFlags(flags, s)
	flags.StringVar(&s.owner, "owner", "", "only the orphans of the syncer with this `name`")
}

func orphans(ctx context.Context, s *session) error {
	upper, lower, err := s.connectBoth()
	if err != nil {
		return err
	}
	all, err := inspect.Orphans(ctx, upper, lower, s.owner)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(o inspect.Orphan) bool {
		return s.namespace != "" && !s.allNamespaces && o.UpperNamespace != s.namespace
	})
	if s.json {
		return printList(s.out, all)
	} else if len(all) == 0 {
		fmt.Fprintln(s.notes, "No orphans found.")
		return nil
	}
	rows := [][]string{{"NAMESPACE", "NAME", "OWNER", "MADE FOR", "LOWER VOLUME", "SIZE", "AGE"}}
	for _, o := range all {
		rows = append(rows, []string{
			cmp.Or(o.Namespace, none), kindAndName(o), o.Owner, qualified(o.UpperNamespace, o.UpperClaim), cmp.Or(o.LowerVolume, none), o.Size.String(), age(o.Created),
		})
	}
	if err := printTable(s.out, rows); err != nil {
		return err
	}
	for _, o := range all {
		fmt.Fprintln(s.out)
		if o.Namespace == "" {
			s.printAdvice(kindAndName(o)+": ", o.WayBack)
		} else {
			s.printAdvice(kindAndName(o)+" in "+o.Namespace+": ", o.WayBack)
		}
	}
	return nil
}

// kindAndName is as kubectl takes them.
func kindAndName(o inspect.Orphan) string {
	short := map[string]string{"PersistentVolumeClaim": "pvc", "PersistentVolume": "pv"}
	return cmp.Or(short[o.Kind], strings.ToLower(o.Kind)) + "/" + o.Name
}
