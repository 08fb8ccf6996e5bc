package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/tandem/tandem/syncer/inspect"
)

func getFlags(flags *flag.FlagSet, s *session) {
	namespaceFlags(flags, s, "`namespace` of the claims (default: the context's)")
	allNamespacesFlags(flags, s)
}

func get(ctx context.Context, s *session) error {
	if s.claim != "" && s.allNamespaces {
		return errors.New("a claim cannot be looked up by name in all namespaces: use -n")
	}
	upper, err := s.connect(inspect.Upper)
	if err != nil {
		return err
	}
	namespace, err := s.scope()
	if err != nil {
		return err
	}
	claims, err := inspect.Claims(ctx, upper, namespace)
	if err != nil {
		return err
	}
	claims = slices.DeleteFunc(claims, func(c inspect.Claim) bool { return s.claim != "" && c.Name != s.claim })
	switch {
	case s.claim != "" && len(claims) == 0:
		return fmt.Errorf("namespace %s has no claim %q that a syncer serves", namespace, s.claim)
	case s.json && s.claim != "":
		return encoder(s.out).Encode(claims[0])
	case s.json:
		return printList(s.out, claims)
	case len(claims) == 0 && namespace == "":
		fmt.Fprintln(s.notes, "No served claims found.")
		return nil
	case len(claims) == 0:
		fmt.Fprintf(s.notes, "No served claims found in %s namespace.\n", namespace)
		return nil
	}

	first := 1
	if s.allNamespaces {
		first = 0
	}
	rows := [][]string{[]string{"NAMESPACE", "NAME", "STATE", "OWNER", "LOWER CLAIM", "LOWER VOLUME", "SIZE", "AGE"}[first:]}
	marked := 0
	for _, c := range claims {
		state := stateOf(c)
		if strings.HasPrefix(state, "!") {
			marked++
		}
		rows = append(rows, []string{
			c.Namespace, c.Name, state, cmp.Or(c.Owner, none), qualified(c.LowerNamespace, c.LowerClaim), cmp.Or(c.LowerVolume, none), c.Size.String(), age(c.Created),
		}[first:])
	}
	if err := printTable(s.out, rows); err != nil {
		return err
	}
	if marked > 0 {
		fmt.Fprintf(s.notes, "\n! %d of %d may look Bound to kubectl, and have no disk that is known to work: see kubectl tandem describe\n", marked, len(claims))
	}
	return nil
}

// stateOf marks the states that kubectl get pvc hides.
func stateOf(c inspect.Claim) string {
	if c.State == inspect.Lost || c.State == inspect.Damaged || c.State == inspect.BoundWithoutDisk {
		return "!" + string(c.State)
	}
	return string(c.State)
}
