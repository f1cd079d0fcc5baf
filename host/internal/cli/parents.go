package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/loader"
	"github.com/tenon/tenon/host/internal/lookup"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/target"
)

// parentFlags say where to look for KIND/NAME.
type parentFlags struct {
	cluster
	sources
	on string
}

func (f *parentFlags) register(cmd *cobra.Command, namespaceUsage string) {
	f.cluster.register(cmd, namespaceUsage)
	cmd.Flags().StringVar(&f.on, "target", "", "`name` of the target that holds the parent, such as kcp:PATH, if several have one of that name")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return f.complete(cmd, args, typed)
	}
	// The flag exists, so this cannot fail.
	_ = cmd.RegisterFlagCompletionFunc("target", cobra.NoFileCompletions)
}

// registerHomes adds what a command that runs no plugin needs for parents on other clusters.
func (f *parentFlags) registerHomes(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config, "config", "", "the host's configuration `file`, if objects are on a named connection or parents are not on this cluster")
	cmd.Flags().StringVar(&f.plugins, "plugins", "", "with --config, `folder` of the plugins that say where parents live (default: those installed with tenon)")
	// The flags exist, so these cannot fail.
	_ = cmd.MarkFlagDirname("plugins")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json")
}

// live is the cluster, with the configuration's connections.
type live struct {
	*target.World
	namespace string
	config    config.Config
}

func (f *parentFlags) open(ctx context.Context, stderr io.Writer) (l live, err error) {
	klog.SetLogger(logr.Discard()) // what matters comes back as an error
	if f.on != "" {
		if _, err := object.ParseTarget(f.on); err != nil {
			return l, fmt.Errorf("--target: %w", err)
		}
	}
	if l.config, err = config.Read(f.config); err != nil {
		return l, err
	}
	settings, namespace, err := f.connect()
	if err != nil {
		return l, err
	}
	connections, err := target.LoadConnections(l.config.Connections)
	if err != nil {
		warning(stderr, err.Error())
	}
	l.World, l.namespace = target.NewWorld(ctx, settings), namespace
	l.SetConnections(connections)
	return l, nil
}

func warning(stderr io.Writer, text string) {
	_, _ = fmt.Fprintln(stderr, "warning:", terminalSafe(text))
}

// pluginsIfAny is pluginDir where Plugin objects may be all there is.
func (s *sources) pluginsIfAny() string {
	dir, _ := s.pluginDir() // the only error is that there are none
	return dir
}

// finder returns a Finder, whose End must follow, and the namespace.
func (f *parentFlags) finder(ctx context.Context, stderr io.Writer) (*lookup.Finder, string, error) {
	l, err := f.open(ctx, stderr)
	if err != nil {
		return nil, "", err
	}
	snapshot := new(loader.Snapshot)
	if f.config != "" {
		session := l.Begin(nil, target.Options{})
		defer session.End()
		options := loader.Options{PluginDir: f.pluginsIfAny(), Objects: true, CacheDir: catalog.CacheDir()}
		if snapshot, err = loader.Load(ctx, session, session, l.config, options); apierrors.IsForbidden(err) {
			warning(stderr, "going by the plugin folder alone: "+err.Error())
			options.Objects = false
			snapshot, err = loader.Load(ctx, session, session, l.config, options)
		}
		if err != nil {
			return nil, "", err
		}
	}
	return f.finderFor(l, snapshot.Rollouts), l.namespace, nil
}

// finderFor looks in the homes that are configured, as well as on the hosting cluster.
func (f *parentFlags) finderFor(l live, rollouts []controller.Rollout) *lookup.Finder {
	finder := &lookup.Finder{Direct: l.Direct(), Connections: slices.Sorted(maps.Keys(l.config.Connections)), On: f.on}
	for _, rollout := range rollouts {
		if rollout.Stable.ConfigError == nil {
			finder.Sources = slices.AppendSeq(finder.Sources, maps.Keys(rollout.Sources()))
		}
	}
	return finder
}

// complete offers the kinds, and after the slash the names.
func (f *parentFlags) complete(cmd *cobra.Command, _ []string, typed string) (words []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	l, err := f.open(ctx, io.Discard)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	finder := f.finderFor(l, nil)
	defer finder.End()
	kinds, _ := finder.Kinds(ctx) // offer what there is
	kindName, _, named := strings.Cut(typed, "/")
	directive := cobra.ShellCompDirectiveNoFileComp
	for _, kind := range kinds {
		if !named {
			words, directive = append(words, strings.ToLower(kind.Kind)+"/"), directive|cobra.ShellCompDirectiveNoSpace
		} else if lookup.Matches(kind, kindName) {
			_ = finder.Scan(ctx, kind, l.namespace, func(a target.Address, _ *object.Object) { words = append(words, kindName+"/"+terminalSafe(a.Name)) })
		}
	}
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return !strings.HasPrefix(word, typed) }), directive
}

// kindAndName takes KIND/NAME or, as kubectl does, KIND NAME.
func kindAndName(args []string) string { return strings.Join(args, "/") }
