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
	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/render"
	"github.com/tenon/tenon/sdk/abi"
)

// recording is what one parent's passes read, each object as they first saw it.
type recording struct {
	plugin  *engine.Plugin
	seen    map[identity]bool
	objects []map[string]any
}

// recorder notes what its Reader returns.
type recorder struct {
	overlay
	*recording
}

func (r *recording) reader(o overlay, in engine.Input) engine.Reader {
	// Of two plugins that share the parent, a case can run only one.
	if r == nil || r.plugin != nil && r.plugin != in.Plugin {
		return o
	}
	r.plugin = in.Plugin
	rec := recorder{o, r}
	rec.note(in.Parent.Ref(in.Home), in.Parent, nil)
	return rec
}

func (r recorder) note(ref abi.Ref, live *object.Object, err error) {
	switch {
	case err != nil && !errors.Is(err, engine.ErrNotServed) && !errors.Is(err, engine.ErrGone):
		r.warn(fmt.Sprintf("%s cannot be read, and is absent in the case", ref))
	case !r.seen[identityOf(ref)] && live != nil:
		r.objects = append(r.objects, render.Export(memory.Located{Target: ref.Target, Object: live}))
	}
	r.seen[identityOf(ref)] = true
}

func (r recorder) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	live, err := r.overlay.Get(ctx, ref)
	r.note(ref, live, err)
	return live, err
}

func (r recorder) List(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	objects, err := r.overlay.List(ctx, ref, filter)
	r.note(ref, nil, err)
	for _, live := range objects {
		r.note(live.Ref(ref.Target), live, nil)
	}
	return objects, err
}

// Record makes Settle run only the Focus, and keep what Case needs.
func (p *Preview) Record() { p.recording = &recording{seen: map[identity]bool{}} }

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
	if len(recorded.Config) > 0 {
		add("config.yaml", fmt.Appendf(nil, "%s: %s", recorded.Name, recorded.Config))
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

	revision, _ := recorded.Guest.(*catalog.Revision) // the loader gives no other Guest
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
