package loader

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/target"
)

const (
	requestedAt = "tenon.dev/requested-at"
	// A Plugin that is refused is tried again, as its registry or its parents may have changed.
	firstRetry, slowestRetry = time.Second, 5 * time.Minute
)

// wish is what is wanted of a plugin: an object, a file, or to be unloaded.
type wish struct {
	object *object.Object
	file   *pluginFile
	config *config.Config
}

// request is the part of a wish whose change calls for a new attempt.
type request struct {
	file             *pluginFile
	uid, requestedAt string
	generation       int64
}

func (w wish) request() request {
	if o := w.object; o != nil {
		return request{uid: o.UID, generation: o.Generation, requestedAt: o.Annotations[requestedAt]}
	}
	return request{file: w.file}
}

// slot brings one plugin to what is wished. Pulling, compiling and trying a
// revision take time, so each plugin has a goroutine.
type slot struct {
	*loader
	name       string
	wish       atomic.Pointer[wish]
	woken      chan struct{}
	subscriber *target.Subscriber
	due        atomic.Bool
	lease      *controller.Lease

	// tried is the last request, wanted its spec with the digests found so far, and refusal its outcome.
	tried    request
	wanted   *Spec
	config   *config.Config
	refusal  *progress
	failures int

	// accepted is the spec behind serving.
	accepted *Spec
	serving  *controller.Serving
	// revisions holds those that are open, by the digest of their artifact or file.
	revisions map[string]*catalog.Revision
	installed *atomic.Pointer[error]
}

func newSlot(ctx context.Context, l *loader, name string, first wish) *slot {
	s := &slot{loader: l, name: name, woken: make(chan struct{}, 1), revisions: map[string]*catalog.Revision{}}
	s.wish.Store(&first)
	s.subscriber = target.NewSubscriber(s.retry)
	s.lease = l.host.Lease(name)
	s.lease.OnChange(ctx, func() { poke(s.woken) })
	started := func() {}
	if !l.started {
		l.starting.Add(1)
		started = sync.OnceFunc(l.starting.Done)
	}
	go func() {
		for timer := time.AfterFunc(time.Hour, s.retry); ctx.Err() == nil; {
			w := *s.wish.Load()
			if s.converge(ctx, w) && w.object != nil && s.refusal != nil {
				timer.Reset(min(firstRetry<<min(s.failures, 10), slowestRetry))
				s.failures++
			}
			started()
			s.writeStatus(ctx, w.object, s.progress())
			select {
			case <-s.woken:
			case <-ctx.Done():
			}
		}
	}()
	return s
}

func (s *slot) want(w wish) {
	if *s.wish.Swap(&w) != w {
		poke(s.woken)
	}
}

func (s *slot) retry() {
	s.due.Store(true)
	poke(s.woken)
}

// converge makes an attempt if one is called for, and reports whether it did.
func (s *slot) converge(ctx context.Context, w wish) bool {
	fresh, due := w.request() != s.tried, s.due.Swap(false)
	if !fresh && w.config == s.config && (!due || s.refusal == nil) {
		return false
	}
	session := s.host.World.Begin(s.subscriber, target.Options{})
	defer session.End()
	defer s.closeUnused()
	if s.config = w.config; fresh {
		s.tried, s.failures = w.request(), 0
		s.begin(ctx, session, w)
	}
	if s.wanted == nil {
		s.unload()
		controller.Report(s.host.Log, s.name, s.name, nil)
		return true
	}
	s.refusal = s.offer(ctx, session, s.wanted)
	if s.refusal != nil && s.accepted != nil {
		s.offer(ctx, session, s.accepted) // an edit of the configuration still reaches the revision that serves
	}
	var err error
	if s.refusal != nil && ctx.Err() == nil {
		err = fmt.Errorf("plugin %q: %s", s.name, s.refusal.message)
	}
	controller.Report(s.host.Log, s.name, s.name, err)
	return true
}

// begin takes up a new request. After a restart, what a Plugin's status records serves first.
func (s *slot) begin(ctx context.Context, session *target.Session, w wish) {
	s.wanted, s.refusal = nil, nil
	o := w.object
	if o == nil {
		if w.file != nil {
			s.wanted = &Spec{file: w.file}
		}
		return
	}
	s.wanted = new(Spec)
	_ = json.Unmarshal([]byte(o.Get("spec").Raw), s.wanted) // the server has validated it
	seen := o.Get("status.observedGeneration").Int() == o.Generation && o.Get("status.lastHandledRequest").Str == o.Annotations[requestedAt]
	var recorded Spec
	if s.serving == nil && json.Unmarshal([]byte(o.Get("status.accepted").Raw), &recorded) == nil {
		if rollout, refusal := s.prepare(ctx, session, &recorded); refusal == nil {
			s.serve(&recorded, rollout)
			if seen && o.Get(`status.conditions.#(type=="Ready").status`).Str == "True" {
				s.wanted = &recorded // a restart does not follow a tag that has moved
			}
		}
	}
	if !seen {
		s.writeStatus(ctx, o, progress{"Reconciling", "Loading", "pulling and trying the revision"})
	}
}

func refused(reason string, err error) *progress { return &progress{"Stalled", reason, err.Error()} }

// offer serves a spec, unless that would be worse than what serves.
func (s *slot) offer(ctx context.Context, session *target.Session, spec *Spec) *progress {
	next, refusal := s.prepare(ctx, session, spec)
	if refusal != nil {
		return refusal
	}
	var invalid error
	for _, p := range []*engine.Plugin{next.Stable, next.Canary} {
		if p != nil && p.ConfigError != nil {
			invalid = fmt.Errorf("its configuration: %w", p.ConfigError)
		}
	}
	replaces := s.accepted != nil
	if invalid != nil && replaces && s.serving.Stable.ConfigError == nil {
		return refused(engine.ReasonConfiguration, invalid)
	}
	// A file that is there at the start is compiled when it has work.
	for _, p := range []*engine.Plugin{next.Stable, next.Canary} {
		if p != nil && !s.serves(p.Guest) && (replaces || spec.file == nil) {
			if err := p.Guest.(*catalog.Revision).Load(ctx); err != nil {
				return refused("LoadFailed", err)
			}
		}
	}
	if replaces && !spec.Force {
		if err := s.host.Try(ctx, s.serving.Rollout, next); err != nil {
			override := "set spec.force to override"
			if spec.file != nil {
				override = "remove the file and add it again to override"
			}
			return refused("TrialFailed", fmt.Errorf("version %s is refused: %w; %s", cmp.Or(next.Canary, next.Stable).Version, err, override))
		}
	}
	s.serve(spec, next)
	if invalid != nil {
		return refused(engine.ReasonConfiguration, invalid)
	}
	return nil
}

func (s *slot) prepare(ctx context.Context, session *target.Session, spec *Spec) (rollout controller.Rollout, _ *progress) {
	rollout = controller.Rollout{Selector: spec.Canary.Selector, Identity: spec.Identity(), Force: spec.Force}
	for into, artifact := range map[**engine.Plugin]*Artifact{&rollout.Stable: &spec.Artifact, &rollout.Canary: &spec.Canary.Artifact} {
		if into == &rollout.Canary && artifact.Image == "" {
			continue
		}
		revision, err := s.open(ctx, session, spec, artifact)
		if err != nil {
			return rollout, refused("PullFailed", err)
		}
		if revision.Name != s.name {
			return rollout, refused("LoadFailed", fmt.Errorf("%s is the plugin %q: give the Plugin that name", artifact.Image, revision.Name))
		}
		configuration := []byte(spec.Config)
		if configuration == nil {
			configuration = s.config.For(&revision.Manifest)
		}
		if *into, err = revision.Configure(configuration); err != nil {
			return rollout, refused("LoadFailed", err)
		}
	}
	return rollout, nil
}

func (s *slot) open(ctx context.Context, session *target.Session, spec *Spec, artifact *Artifact) (revision *catalog.Revision, err error) {
	if spec.file != nil {
		artifact.Digest = spec.file.digest
	}
	if revision = s.revisions[artifact.Digest]; revision != nil {
		return revision, nil
	}
	if spec.file == nil {
		revision, err = spec.Pull(ctx, session, artifact, s.CacheDir)
	} else if revision = spec.file.opened.Swap(nil); revision == nil {
		if revision, err = catalog.OpenFile(spec.file.path, s.CacheDir); err == nil && revision.Digest != spec.file.digest {
			err = errors.New(spec.file.path + " has changed")
		}
	}
	if err == nil && s.revisions[artifact.Digest] == nil {
		s.revisions[artifact.Digest] = revision
	}
	return s.revisions[artifact.Digest], err
}

func (s *slot) serves(guest engine.Guest) bool {
	return s.serving != nil && (s.serving.Stable.Guest == guest || s.serving.Canary != nil && s.serving.Canary.Guest == guest)
}

func (s *slot) serve(spec *Spec, next controller.Rollout) {
	same := func(a, b *engine.Plugin) bool {
		return a == b || a != nil && b != nil && a.Guest == b.Guest && bytes.Equal(a.Config, b.Config) && fmt.Sprint(a.ConfigError) == fmt.Sprint(b.ConfigError)
	}
	now := s.serving
	if s.accepted = spec; now != nil && same(now.Stable, next.Stable) && same(now.Canary, next.Canary) &&
		now.Identity == next.Identity && now.Force == next.Force && reflect.DeepEqual(now.Selector, next.Selector) {
		return
	}
	installed := new(atomic.Pointer[error])
	next.Installed = func(err error) {
		installed.Store(&err)
		poke(s.woken)
	}
	s.installed, s.serving = installed, s.host.Serve(next)
	s.host.Log.Info("serving", "plugin", s.name, "version", next.Stable.Version, "digest", next.Stable.Digest)
}

func (s *slot) unload() {
	if s.accepted != nil {
		s.accepted, s.serving = nil, s.host.Unload(s.serving.Rollout)
		s.host.Log.Info("unloaded; its objects stay", "plugin", s.name)
	}
}

// closeUnused releases each revision that does not serve, once its passes have ended.
func (s *slot) closeUnused() {
	for digest, revision := range s.revisions {
		if s.serves(revision) {
			continue
		}
		delete(s.revisions, digest)
		go func(serving *controller.Serving) {
			if serving != nil {
				<-serving.Replaced
			}
			revision.Close()
		}(s.serving)
	}
}

func (s *slot) progress() progress {
	if s.refusal != nil {
		state := *s.refusal
		if s.accepted != nil && s.accepted != s.wanted {
			state.message += "; version " + s.serving.Stable.Version + " keeps serving"
		}
		return state
	}
	if s.accepted == nil {
		return progress{}
	}
	switch err := s.installed.Load(); {
	case err == nil || errors.Is(*err, controller.ErrPending):
		return progress{"Reconciling", "Installing", "installing the CRDs"}
	case *err != nil:
		return *refused("InstallFailed", *err)
	}
	return progress{reason: "Serving", message: "version " + s.serving.Stable.Version + " is serving"}
}

func (s *slot) writeStatus(ctx context.Context, o *object.Object, state progress) {
	if o == nil || ctx.Err() != nil {
		return
	}
	// Between a restart and the first check of the CRDs, nothing is news.
	if state.reason == "Installing" && s.installed.Load() == nil && o.Get("status.digest").Str == s.accepted.Digest {
		return
	}
	status := map[string]any{}
	set := func(field, value string) {
		if value != "" {
			status[field] = value
		}
	}
	set("lastHandledRequest", o.Annotations[requestedAt])
	if a := s.accepted; a != nil && a.file == nil {
		set("version", s.serving.Stable.Version)
		set("digest", a.Digest)
		set("canaryDigest", a.Canary.Digest)
		status["accepted"], _ = object.Map(object.Encode(a)) // a struct encodes as an object
	} else if recorded := o.Get("status.accepted"); recorded.Exists() {
		status["accepted"], _ = object.Map([]byte(recorded.Raw)) // it came from the server
	}
	if writeStatus(ctx, s.host, s.lease, o, status, state) != nil {
		time.AfterFunc(retryWrite, func() { poke(s.woken) })
	}
}
