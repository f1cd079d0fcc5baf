// Package loader keeps a host supplied with plugins, policies and configuration,
// from files and from Plugin and Policy objects. What is broken is reported, and
// the last good one keeps serving.
package loader

import (
	"context"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/target"
)

// Options say what to load. Each path may be empty.
type Options struct {
	PluginDir, PolicyDir, ConfigFile string
	// Only, if set, names the plugins to take from PluginDir.
	Only []string
	// Objects adds the cluster's Plugin and Policy objects.
	Objects  bool
	CacheDir string
}

type loader struct {
	Options
	host *controller.Host

	config      *config.Config
	connections map[string]target.Connection
	folder      folder
	policies    policies
	objects     objects
	emptied     emptied
	slots       map[string]*slot
	// starting counts the slots that have yet to make their first attempt.
	starting sync.WaitGroup
	started  bool
	unused   string
}

// Run supplies the host until ctx ends. It fails only if a path does not exist.
func Run(ctx context.Context, host *controller.Host, options Options) error {
	for _, path := range []string{options.PluginDir, options.PolicyDir, options.ConfigFile} {
		if _, err := os.Stat(path); path != "" && err != nil {
			return err
		}
	}
	files, err := newWatcher(ctx)
	if err != nil {
		return err
	}
	l := &loader{Options: options, host: host, slots: map[string]*slot{}}
	l.emptied = emptied{map[string]time.Time{}, host.PolicyGrace, func() { poke(files.changed) }}
	l.policies.reread = l.emptied.reread
	woken := make(chan struct{}, 1)
	l.objects = newObjects(ctx, host, options.Objects, func() { poke(woken) })
	for reread := true; ctx.Err() == nil; {
		if reread {
			// Watching comes first, so that no edit falls between the two.
			l.report("watch", files.watch([]string{l.PluginDir, l.PolicyDir}, l.configFiles()))
			l.readConfig()
			l.report("watch", files.watch([]string{l.PluginDir, l.PolicyDir}, l.configFiles()))
			l.readPolicies()
			l.folder.scan(l)
		}
		if l.config != nil && l.objects.read(ctx) {
			l.applyPolicies(ctx)
			l.applyPlugins(ctx)
		} else {
			l.policies.known.Store(&sources{unread: true})
		}
		select {
		case <-files.changed:
			reread = true
		case <-woken:
			reread = false
		case <-ctx.Done():
		}
	}
	return nil
}

func poke(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (l *loader) report(source string, err error) { controller.Report(l.host.Log, "", source, err) }

func (l *loader) configFiles() []string {
	files := []string{l.ConfigFile}
	for _, connection := range l.connections {
		files = append(files, connection.Kubeconfig)
	}
	return files
}

func (l *loader) readConfig() {
	next, err := config.Read(l.ConfigFile)
	if l.emptied.recent(l.ConfigFile, err == nil && l.config != nil && next.CutShort(*l.config)) {
		err = fmt.Errorf("%s has just become empty or lost its end, and is taken up only if it stays so for %v", l.ConfigFile, l.emptied.grace)
	}
	if l.report("config", err); err == nil && (l.config == nil || !reflect.DeepEqual(next, *l.config)) {
		l.config = &next
		l.host.Log.Info("loaded the configuration", "file", l.ConfigFile)
	}
	if l.config == nil {
		return
	}
	connections, err := target.LoadConnections(l.config.Connections)
	l.report("connections", err)
	for name, connection := range connections {
		if before := l.connections[name]; connection.Loaded == nil && before.Connection == connection.Connection {
			connections[name] = before
		}
	}
	if !reflect.DeepEqual(connections, l.connections) {
		l.connections = connections
		l.host.SetConnections(connections)
	}
}

func (l *loader) wants(name string) bool { return len(l.Only) == 0 || slices.Contains(l.Only, name) }

// applyPlugins tells each plugin's slot what is wanted of it. An object wins over a file.
func (l *loader) applyPlugins(ctx context.Context) {
	wishes := map[string]wish{}
	for name := range l.slots {
		wishes[name] = wish{}
	}
	var manifests []*plugin.Manifest
	for name, file := range l.folder.plugins {
		if manifests = append(manifests, file.manifest); l.wants(name) {
			wishes[name] = wish{file: file}
		}
	}
	for _, object := range l.objects.plugins {
		wishes[object.Name] = wish{object: object}
		manifests = append(manifests, &plugin.Manifest{Name: object.Name})
	}
	for name, w := range wishes {
		if w.config = l.config; l.slots[name] == nil {
			l.slots[name] = newSlot(ctx, l, name, w)
		}
		l.slots[name].want(w)
	}
	if unused := strings.Join(l.config.Unused(manifests), ", "); unused != l.unused {
		if l.unused = unused; unused != "" {
			l.host.Log.Warn("no plugin takes these keys of the configuration", "keys", unused)
		}
	}
	missing := slices.DeleteFunc(slices.Clone(l.Only), func(name string) bool { return wishes[name].file != nil || wishes[name].object != nil })
	var err error
	if len(missing) > 0 {
		err = fmt.Errorf("--only names %s, and %s has %s", strings.Join(missing, ", "), l.PluginDir, strings.Join(slices.Sorted(maps.Keys(l.folder.plugins)), ", "))
	}
	l.report("only", err)

	if !l.started {
		l.started = true
		go func() {
			l.starting.Wait()
			l.report("record", l.host.Started(ctx, l.wants))
		}()
	}
}
