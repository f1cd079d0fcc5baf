// Package lookup finds parents by the names that people give them, and reads
// the objects on their inventories. It needs no plugin and no running host.
package lookup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

var hosting = config.Home{Target: abi.Target{Host: true}}

// Finder looks on the hosting cluster, and in the homes of Sources.
type Finder struct {
	*target.Direct
	Sources []target.Source
	// Connections are the names in the host's configuration.
	Connections []string
	// On, if set, is the name of the one target to take parents from.
	On string
}

// Parent is an object with the target that holds it.
type Parent struct {
	Home abi.Target
	*object.Object
}

// Ref names the parent.
func (p Parent) Ref() abi.Ref { return p.Object.Ref(p.Home) }

// Kinds returns the kinds that parents may have. The hosting cluster's come
// last, since another home may be that cluster under the name that marks use.
func (f *Finder) Kinds(ctx context.Context) (kinds []target.Kind, err error) {
	var homes []config.Home
	for _, source := range f.Sources {
		if source.Home != hosting && !slices.Contains(homes, source.Home) {
			homes = append(homes, source.Home)
		}
	}
	for _, home := range append(homes, hosting) {
		if f.On != "" && home.Export == "" && home.String() != f.On {
			continue
		}
		served, failed := f.Direct.Kinds(ctx, home)
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("on %s: %w", home.Target, failed))
		}
		for _, kind := range served {
			if kind.Preferred = kind.Preferred || home != hosting; home == hosting || slices.Contains(f.Sources, kind.Source) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds, err
}

// Matches reports whether a kind goes by a name: NAME, NAME.GROUP or NAME.VERSION.GROUP.
func Matches(kind target.Kind, name string) bool {
	name, qualifier, _ := strings.Cut(strings.ToLower(name), ".")
	group := abi.Ref{APIVersion: kind.APIVersion}.Group()
	version := strings.TrimPrefix(kind.APIVersion, group+"/")
	return name != "" && slices.Contains(kind.Names, name) &&
		(qualifier == version+"."+group || kind.Preferred && (qualifier == "" || strings.HasPrefix(group+".", qualifier+".")))
}

// Find returns the one object that KIND/NAME stands for.
func (f *Finder) Find(ctx context.Context, kindAndName, namespace string) (Parent, error) {
	kindName, name, _ := strings.Cut(kindAndName, "/")
	if kindName == "" || name == "" {
		return Parent{}, fmt.Errorf("%q is not KIND/NAME, such as database/billing", kindAndName)
	}
	if err := object.Validate(abi.Ref{APIVersion: "v1", Kind: "parent", Namespace: namespace, Name: name}, true); err != nil {
		return Parent{}, err
	}
	kinds, unknown := f.Kinds(ctx)
	if kinds = slices.DeleteFunc(kinds, func(kind target.Kind) bool { return !Matches(kind, kindName) }); len(kinds) == 0 {
		if unknown != nil {
			return Parent{}, unknown
		}
		return Parent{}, fmt.Errorf("the cluster has no kind %q. If such parents live elsewhere, pass the host's --config", kindName)
	}
	var found []Parent
	var names []string
	for _, kind := range kinds {
		parents, err := f.named(ctx, kind, namespace, name)
		unknown = errors.Join(unknown, err)
		for _, p := range parents {
			if !slices.ContainsFunc(found, func(other Parent) bool { return other.UID == p.UID }) {
				found = append(found, p)
				names = append(names, fmt.Sprintf("%s.%s/%s --target %s", strings.ToLower(p.Kind), p.Ref().Group(), name, p.Home))
			}
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return Parent{}, fmt.Errorf("%s is ambiguous. Use one of:\n  %s", kindAndName, strings.Join(names, "\n  "))
	case unknown != nil:
		return Parent{}, unknown
	case kinds[0].Namespaced:
		return Parent{}, fmt.Errorf("there is no %s %q in namespace %q", kinds[0].Kind, name, namespace)
	}
	return Parent{}, fmt.Errorf("there is no %s %q", kinds[0].Kind, name)
}

func (f *Finder) named(ctx context.Context, kind target.Kind, namespace, name string) ([]Parent, error) {
	if kind.Endpoint != "" { // any workspace may have it
		return f.matching(ctx, kind, namespace, func(o *object.Object) bool { return o.Name == name })
	}
	return f.read(ctx, kind, []target.Address{{Namespace: namespace, Name: name}})
}

func (f *Finder) matching(ctx context.Context, kind target.Kind, namespace string, wanted func(*object.Object) bool) ([]Parent, error) {
	var addresses []target.Address
	if err := f.Scan(ctx, kind, namespace, func(a target.Address, o *object.Object) {
		if wanted(o) {
			addresses = append(addresses, a)
		}
	}); err != nil {
		return nil, fmt.Errorf("list %s on %s: %w", kind.Kind, kind.Home.Target, err)
	}
	return f.read(ctx, kind, addresses)
}

func (f *Finder) read(ctx context.Context, kind target.Kind, addresses []target.Address) (parents []Parent, _ error) {
	for _, address := range addresses {
		home := kind.HomeOf(address)
		elsewhere := f.On != "" && home.String() != f.On
		if elsewhere && kind.Home.Export == "" {
			continue
		}
		live, err := f.Parent(ctx, kind.Source, address)
		if err != nil {
			return parents, err
		}
		if live != nil && (!elsewhere || f.atPath(ctx, Parent{home, live})) {
			parents = append(parents, Parent{home, live})
		}
	}
	return parents, nil
}

// atPath reports whether On is the path of the workspace that holds a parent, which an APIExport names by its logical cluster.
func (f *Finder) atPath(ctx context.Context, p Parent) bool {
	on, _ := object.ParseTarget(f.On) // the command has checked it
	if p.Home.Path = on.Path; on.Path == "" {
		return false
	}
	live, _ := f.Get(ctx, p.Ref())
	return live != nil && live.UID == p.UID
}

// All returns the objects of any kind whose metadata is wanted: those in a
// namespace or, without one, all. With an error, it returns those that it found.
func (f *Finder) All(ctx context.Context, namespace string, wanted func(*object.Object) bool) (all []Parent, _ error) {
	kinds, err := f.Kinds(ctx)
	seen := map[string]bool{}
	for _, kind := range kinds {
		if !kind.Preferred || kind.Kind == "Event" || namespace != "" && !kind.Namespaced {
			continue
		}
		parents, failed := f.matching(ctx, kind, namespace, wanted)
		err = errors.Join(err, failed)
		for _, p := range parents {
			if !seen[p.UID] {
				all, seen[p.UID] = append(all, p), true
			}
		}
	}
	return all, err
}
