package preview

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/loader"
	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/render"
	"github.com/tenon/tenon/sdk/abi"
)

// recording is what one parent's passes read, each object as they first saw it.
// A case runs each parent that it holds, so their passes are recorded too.
type recording struct {
	plugin  *engine.Plugin
	seen    map[identity]bool
	objects []map[string]any
}

// holds reports whether the case would run that parent, if it is one of the plugin's.
func (r *recording) holds(plugin string, ref abi.Ref) bool {
	return r.plugin != nil && r.plugin.Name == plugin && r.seen[identityOf(ref)]
}

func (r *recording) size() int {
	if r == nil {
		return 0
	}
	return len(r.objects)
}

// recorder notes what its Reader returns.
type recorder struct {
	overlay
	*recording
}

func (r *recording) reader(ctx context.Context, o overlay, in engine.Input) engine.Reader {
	// Of two plugins that share the parent, a case can run only one.
	if r == nil || r.plugin != nil && r.plugin != in.Plugin {
		return o
	}
	r.plugin = in.Plugin
	rec := recorder{o, r}
	rec.note(ctx, in.Parent.Ref(in.Home), in.Parent, nil)
	return rec
}

func (r recorder) note(ctx context.Context, ref abi.Ref, live *object.Object, err error) {
	switch {
	case err != nil && !errors.Is(err, engine.ErrNotServed) && !errors.Is(err, engine.ErrGone):
		r.warn(fmt.Sprintf("%s cannot be read, and is absent in the case", ref))
	case !r.seen[identityOf(ref)] && live != nil:
		r.objects = append(r.objects, exported(ref.Target, live))
	}
	r.seen[identityOf(ref)] = true
	// In a case, a target without its anchor is gone.
	if a := ref.Target.Anchor; live != nil && a != (abi.Anchor{}) {
		_, _ = r.Get(ctx, abi.Ref{Target: abi.Target{Host: true}, APIVersion: a.APIVersion, Kind: a.Kind, Namespace: a.Namespace, Name: a.Name})
	}
}

// exported keeps Tenon's field managers. Without them, a replay would take the
// server's defaults and others' fields for Tenon's own, and remove them.
func exported(on abi.Target, live *object.Object) map[string]any {
	fields := render.Export(memory.Located{Target: on, Object: live})
	var ours object.Object
	for _, m := range live.ManagedFields {
		if strings.HasPrefix(m.Name, object.ManagerPrefix) {
			m.Time = ""
			ours.ManagedFields = append(ours.ManagedFields, m)
		}
	}
	into, _ := fields["metadata"].(map[string]any)
	managers, _ := ours.Map()["metadata"].(map[string]any)
	maps.Copy(into, managers)
	return fields
}

func (r recorder) Confirm(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	live, err := r.overlay.Confirm(ctx, ref)
	r.note(ctx, ref, live, err)
	return live, err
}

func (r recorder) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	live, err := r.overlay.Get(ctx, ref)
	r.note(ctx, ref, live, err)
	return live, err
}

func (r recorder) List(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	objects, err := r.overlay.List(ctx, ref, filter)
	r.note(ctx, ref, nil, err)
	for _, live := range objects {
		r.note(ctx, live.Ref(ref.Target), live, nil)
	}
	return objects, err
}

// Record makes Settle run only the Focus and the parents that it reads, and keep what Case needs.
func (p *Preview) Record() { p.recording = &recording{seen: map[identity]bool{}} }

// givenConfig returns a configuration as it was written. The completed one may have fields that nobody may set.
func (p *Preview) givenConfig(ctx context.Context, revision *catalog.Revision, completed []byte) []byte {
	o := p.begin("")
	defer o.session.End()
	candidates := [][]byte{p.config.For(&revision.Manifest)}
	if live, _ := o.Get(ctx, abi.Ref{Target: abi.Target{Host: true}, APIVersion: loader.APIVersion, Kind: "Plugin", Name: revision.Name}); live != nil {
		candidates = append(candidates, []byte(live.Get("spec.config").Raw), []byte(live.Get("status.accepted.config").Raw))
	}
	for _, given := range candidates {
		if configured, err := revision.Configure(given); err == nil && bytes.Equal(configured.Config, completed) {
			return given
		}
	}
	return completed
}

// Case returns what was recorded as a case of that name. Its want is what the case gives offline.
func (p *Preview) Case(ctx context.Context, name string) ([]byte, error) {
	recorded := p.recording.plugin
	if recorded == nil {
		return nil, fmt.Errorf("no plugin reconciles %s", p.Focus)
	}
	archive := txtar.Archive{Comment: fmt.Appendf(nil, "%s, as plugin %s %s read it.\n", p.Focus, recorded.Name, recorded.Version)}
	add := func(name string, data []byte) {
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: data})
	}
	add("now", []byte(p.memory.Now.UTC().Format(time.RFC3339)))
	revision, _ := recorded.Guest.(*catalog.Revision) // the loader gives no other Guest
	if given := p.givenConfig(ctx, revision, recorded.Config); len(given) > 0 {
		add("config.yaml", fmt.Appendf(nil, "%s: %s", recorded.Name, given))
	}
	for _, file := range slices.Sorted(maps.Keys(p.snapshot.PolicyFiles)) {
		switch data := p.snapshot.PolicyFiles[file]; {
		case strings.HasSuffix(file, "_test.rego"):
		case strings.EqualFold(path.Ext(file), ".rego"):
			add(file, data)
		default:
			data, _ = manifest.ToJSON(file, data) // it has compiled
			add(strings.TrimSuffix(file, ".json")+".json", data)
		}
	}
	var input bytes.Buffer
	if err := render.WriteYAML(&input, p.recording.objects); err != nil {
		return nil, err
	}
	add("input.yaml", input.Bytes())
	add("want", nil)

	suite, err := render.NewSuite([]*catalog.Revision{revision}, nil)
	if err != nil {
		return nil, err
	}
	verdict, err := suite.Run(ctx, name, txtar.Format(&archive))
	if err != nil {
		// A case that reproduces a failure is the reason to record one.
		p.warn("the case fails, so its want is empty: " + err.Error())
		return txtar.Format(&archive), nil
	}
	return verdict.Updated, nil
}
