package fakecluster

import (
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/tools/cache"
)

// filter is what a list or a watch asks for. The zero value selects everything.
type filter struct {
	namespace string
	name      string // set if the fields allow only one name
	labels    labels.Selector
	fields    []func(Object) bool
}

func (t *table) parseFilter(namespace string, opts metav1.ListOptions) (filter, error) {
	byLabel, err := labels.Parse(opts.LabelSelector)
	if err != nil {
		return filter{}, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseSelector(opts.FieldSelector)
	if err != nil {
		return filter{}, apierrors.NewBadRequest(err.Error())
	}
	f := filter{namespace: namespace, labels: byLabel}
	f.name, _ = byField.RequiresExactMatch("metadata.name")
	for _, want := range byField.Requirements() {
		value := t.field(want.Field)
		if value == nil {
			return filter{}, apierrors.NewBadRequest("field label not supported: " + want.Field)
		}
		f.fields = append(f.fields, func(obj Object) bool {
			return (value(obj) == want.Value) == (want.Operator != selection.NotEquals)
		})
	}
	return f, nil
}

func (f filter) matches(obj Object) bool {
	if obj == nil || f.namespace != "" && obj.GetNamespace() != f.namespace {
		return false
	}
	for _, matches := range f.fields {
		if !matches(obj) {
			return false
		}
	}
	return f.labels == nil || f.labels.Matches(labels.Set(obj.GetLabels()))
}

// selected returns the entries that match, in no order.
func (t *table) selected(f filter) []*entry {
	scope := t.objects
	if f.namespace != "" {
		scope = map[string]map[string]*entry{f.namespace: t.objects[f.namespace]}
	}
	var entries []*entry
	for _, byName := range scope {
		if f.name != "" {
			byName = map[string]*entry{f.name: byName[f.name]}
		}
		for _, e := range byName {
			if f.matches(e.object()) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func (c *Cluster) get(t *table, key cache.ObjectName) (Object, error) {
	if e := c.peek(t, key); e != nil {
		return e.obj, nil
	}
	return nil, t.notFound(key)
}

// listing is the whole answer to a list, at one version.
type listing struct {
	id      uint64 // set once it is kept for its later pages
	table   *table
	version uint64
	entries []*entry
}

// pages keeps the listings that are being read page by page.
type pages struct {
	last uint64
	open map[uint64]*listing
}

// maxOpenListings bounds what readers that stop halfway leave behind.
const maxOpenListings = 256

// list fills in the empty list object.
func (c *Cluster) list(t *table, namespace string, opts metav1.ListOptions, into runtime.Object) error {
	f, err := t.parseFilter(namespace, opts)
	if err != nil {
		return err
	}
	var l *listing
	var from int
	if opts.Continue == "" {
		l, err = c.startListing(t, f, opts)
	} else {
		l, from, err = c.resumeListing(t, opts.Continue)
	}
	if err != nil {
		return err
	}
	to := len(l.entries)
	// A server answers version 0 from its cache, and that ignores the limit.
	if opts.Limit > 0 && opts.Limit < int64(to-from) && opts.ResourceVersion != "0" {
		to = from + int(opts.Limit)
	}
	items := make([]runtime.Object, 0, to-from)
	for _, e := range l.entries[from:to] {
		items = append(items, e.obj.DeepCopyObject())
	}
	listMeta := into.(metav1.ListInterface)
	listMeta.SetResourceVersion(formatVersion(l.version))
	listMeta.SetContinue(c.continueAt(l, to))
	return meta.SetList(into, items)
}

func (c *Cluster) startListing(t *table, f filter, opts metav1.ListOptions) (*listing, error) {
	wanted, err := parseVersion(opts.ResourceVersion)
	if err != nil {
		return nil, err
	}
	c.mu.RLock()
	l := &listing{table: t, version: c.version, entries: t.selected(f)}
	c.mu.RUnlock()
	if wanted > l.version {
		err := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", wanted, l.version), 1)
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}
		return nil, err
	}
	if opts.ResourceVersionMatch == metav1.ResourceVersionMatchExact && wanted != l.version {
		return nil, expired()
	}
	sortByKey(l.entries)
	return l, nil
}

func (c *Cluster) resumeListing(t *table, token string) (*listing, int, error) {
	var id uint64
	var from int
	if _, err := fmt.Sscanf(token, "%d/%d", &id, &from); err != nil || from < 0 {
		return nil, 0, apierrors.NewBadRequest("invalid continue token")
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	l := c.pages.open[id]
	if l == nil || l.table != t || from > len(l.entries) {
		return nil, 0, expired()
	}
	return l, from, nil
}

// continueAt returns the token for the page that starts at next, if there is one.
func (c *Cluster) continueAt(l *listing, next int) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &c.pages
	if next == len(l.entries) {
		delete(p.open, l.id)
		return ""
	}
	if l.id == 0 {
		if p.open == nil {
			p.open = map[uint64]*listing{}
		}
		p.last++
		l.id = p.last
		p.open[l.id] = l
		delete(p.open, l.id-maxOpenListings)
	}
	return fmt.Sprintf("%d/%d", l.id, next)
}

// parseVersion returns 0 for "any version".
func parseVersion(version string) (uint64, error) {
	if version == "" {
		return 0, nil
	}
	parsed, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version %q", version))
	}
	return parsed, nil
}

func expired() *apierrors.StatusError {
	return apierrors.NewResourceExpired("too old resource version")
}
