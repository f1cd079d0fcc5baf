package object

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenon/tenon/sdk/abi"
)

// Filter selects objects of one kind. The nil Filter selects all.
type Filter struct {
	list     abi.List
	selector labels.Selector
	// test, if set, is a further condition, which name tells from others.
	test func(*Object) bool
	name string
}

// Where returns the Filter with a further test, of what a stub keeps. Tests with one name must be equal.
func (f Filter) Where(name string, test func(*Object) bool) *Filter {
	f.test, f.name = test, name
	return &f
}

// String is equal for Filters that are.
func (f *Filter) String() string {
	if f == nil {
		return ""
	}
	return f.name + string(Encode(f.list))
}

// NewFilter compiles the filters of a list.
func NewFilter(list abi.List) (*Filter, error) {
	selector, err := labels.Parse(list.Labels)
	if err != nil {
		return nil, fmt.Errorf("selector %q: %w", list.Labels, err)
	}
	for _, s := range list.Selectors {
		typed := metav1.LabelSelector{MatchLabels: s.MatchLabels}
		for _, r := range s.MatchExpressions {
			typed.MatchExpressions = append(typed.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: r.Key, Operator: metav1.LabelSelectorOperator(r.Operator), Values: r.Values})
		}
		more, err := metav1.LabelSelectorAsSelector(&typed)
		if err != nil {
			return nil, fmt.Errorf("selector: %w", err)
		}
		requirements, _ := more.Requirements()
		selector = selector.Add(requirements...)
	}
	for path := range list.Fields {
		if IsSecret(list.APIVersion, list.Kind) && !strings.HasPrefix(path, "metadata.") {
			return nil, fmt.Errorf("field %q: Secrets are filtered by their metadata only", path)
		}
	}
	return &Filter{list: list, selector: selector}, nil
}

// MatchesMeta is Matches as far as the metadata can tell.
func (f *Filter) MatchesMeta(o *Object) bool {
	if f == nil {
		return true
	}
	l := &f.list
	switch name, byName := l.Fields["metadata.name"]; {
	case byName && o.Name != name,
		len(l.UIDs) > 0 && !slices.Contains(l.UIDs, o.UID),
		f.test != nil && !f.test(o),
		l.Finalizer != "" && !slices.Contains(o.Finalizers, l.Finalizer):
		return false
	case l.Vacancy.Limit > 0:
		room := l.Vacancy.Limit
		for _, finalizer := range o.Finalizers {
			if strings.HasPrefix(finalizer, l.Vacancy.Prefix) {
				room--
			}
		}
		if room <= 0 {
			return false
		}
	}
	return f.selector == nil || f.selector.Matches(labels.Set(o.Labels))
}

// Matches reports whether the object passes.
func (f *Filter) Matches(o *Object) bool {
	if f == nil {
		return true
	}
	if !f.MatchesMeta(o) {
		return false
	}
	for path, want := range f.list.Fields {
		steps := strings.Split(path, ".")
		for i, step := range steps {
			steps[i] = gjson.Escape(step)
		}
		document := o.Body
		if steps[0] == "metadata" {
			document = Encode(&Object{Meta: o.Meta})
		}
		values := gjson.GetBytes(document, strings.Join(steps, ".")).Array()
		if (len(values) > 0 || want != "") && !slices.ContainsFunc(values, func(v gjson.Result) bool { return v.String() == want }) {
			return false
		}
	}
	return true
}

// Sort orders objects by namespace and name.
func Sort(objects []*Object) {
	slices.SortFunc(objects, func(a, b *Object) int {
		if a.Namespace != b.Namespace {
			return strings.Compare(a.Namespace, b.Namespace)
		}
		return strings.Compare(a.Name, b.Name)
	})
}
