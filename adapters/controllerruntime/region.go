package controllerruntime

import toolscache "k8s.io/client-go/tools/cache"

// A region is one object of a kind, all in a namespace if the name is empty, or all if the namespace is empty too.
type region toolscache.ObjectName

func regionsAround(key toolscache.ObjectName) [2]region {
	return [2]region{{Namespace: key.Namespace}, {}}
}

func (r region) covers(other region) bool {
	return r == other || r.Name == "" && (r.Namespace == "" || r.Namespace == other.Namespace)
}

// overlaps also holds where a reader gives a namespace for a kind that has none, which controller-runtime allows.
func (r region) overlaps(other region) bool {
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	return agree(r.Namespace, other.Namespace) && agree(r.Name, other.Name)
}

// enclosing returns the one namespace that has all of the regions, or else everything.
func enclosing(regions []region) region {
	for _, r := range regions {
		if r.Namespace != regions[0].Namespace {
			return region{}
		}
	}
	return region{Namespace: regions[0].Namespace}
}
