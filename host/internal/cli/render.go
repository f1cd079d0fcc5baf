package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/render"
	"github.com/tenon/tenon/sdk/abi"
)

type renderOptions struct {
	sources
	files       []string
	assumeReady bool
	now         string
	format      choice
}

func newRenderCommand() *cobra.Command {
	o := renderOptions{format: choice{"yaml", []string{"yaml", "json"}}}
	cmd := &cobra.Command{
		Use:   "render -f FILE|DIR|-",
		Short: "Show what the plugins make of some objects, with no cluster",
		Long: `Take the files as the whole world, run every plugin until nothing changes, and
print the world that results. The output is valid input, with Secret values
redacted. An object with a deletionTimestamp is torn down. An object that is not
on the hosting cluster has the annotation tenon.dev/target: kcp:PATH,
secret:NAMESPACE/NAME or connection:NAME.

The exit code is 0 when each parent is ready or waiting; 1 when one is invalid,
denied or failed; 2 when the input is unusable or no plugin reconciles any of it.`,
		Example: `  # Place the example requests on clusters
  tenon render -f deploy/examples/scheduler/requests.yaml --config deploy/examples/scheduler/config.yaml

  # Try policies on what a cluster holds now
  kubectl get databases,configmaps -A -o yaml | tenon render -f - --config config.yaml --policies my-policies

  # See the later waves too, with the same output on every run
  tenon render -f manifests/ --assume-ready --now 2026-01-31T12:00:00Z -o json`,
		Annotations: map[string]string{reservesExitOne: "true"},
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("each file needs its own -f: -f %s", strings.Join(args, " -f "))
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVarP(&o.files, "filename", "f", nil, "`file` or folder of objects, or - for stdin; may repeat")
	flags.BoolVar(&o.assumeReady, "assume-ready", false, "let every wait pass, to show what would come later")
	flags.StringVar(&o.now, "now", "", "the `time` that plugins and policies see, such as 2026-01-31T12:00:00Z (default: now)")
	o.format.register(cmd, "output", "o", "print a YAML stream or a JSON List")
	// The flags exist, so these cannot fail.
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.RegisterFlagCompletionFunc("now", cobra.NoFileCompletions)
	return cmd
}

func (o *renderOptions) run(cmd *cobra.Command) error {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	if len(o.files) == 0 {
		return errors.New("nothing to render: pass -f FILE, -f DIR, or -f - for stdin")
	}
	now := time.Now().Truncate(time.Second)
	if o.now != "" {
		var err error
		if now, err = render.ParseTime(o.now); err != nil {
			return fmt.Errorf("--now: %w", err)
		}
	}
	docs, err := manifest.Read(o.files, cmd.InOrStdin(), o.config)
	if err != nil {
		return err
	}
	if len(docs) == 0 {
		return fmt.Errorf("no objects in %s", strings.Join(o.files, ", "))
	}
	dir, err := o.pluginDir()
	if err != nil {
		return err
	}
	plugins, err := catalog.OpenDir(dir, catalog.CacheDir())
	if err != nil {
		return err
	}
	if len(plugins) == 0 {
		return fmt.Errorf("no .wasm files in %s", dir)
	}
	policies, err := o.compilePolicies()
	if err != nil {
		return err
	}
	r := render.New(plugins, policies, now)
	r.AssumeReady = o.assumeReady
	if r.Config, err = o.readConfig(plugins); err != nil {
		return err
	}
	inputs, err := r.Add(docs)
	if err != nil {
		return err
	}
	warn(stderr, inputs)

	report, err := r.Settle(ctx)
	if err != nil {
		return err
	}
	if len(report.Parents) == 0 && (len(report.Elsewhere) > 0 || !slices.ContainsFunc(inputs, func(in render.Input) bool { return r.Reconciles(in.Ref) })) {
		return nothingReconciled(plugins, report)
	}
	for _, parent := range report.Parents {
		if p := parent.Plugin; p.ConfigError != nil && r.Config.For(&p.Manifest) != nil {
			return fmt.Errorf("%s: plugin %q: %w", o.config, p.Name, p.ConfigError)
		}
	}
	if err := writeObjects(cmd.OutOrStdout(), r.Objects(), o.format.value); err != nil {
		return err
	}
	return reportParents(stderr, report)
}

func warn(stderr io.Writer, inputs []render.Input) {
	first := map[abi.Ref]string{}
	for _, in := range inputs {
		if in.Warning != "" {
			_, _ = fmt.Fprintln(stderr, "warning:", in.Warning)
		}
		if source, repeated := first[in.Ref]; repeated {
			_, _ = fmt.Fprintf(stderr, "warning: %s: %s is also at %s: this one is merged into it\n", in.Source, in.Ref, source)
		} else {
			first[in.Ref] = in.Source
		}
	}
}

func (o *renderOptions) readConfig(plugins []*catalog.Revision) (config.Config, error) {
	c, err := config.Read(o.config)
	var manifests []*plugin.Manifest
	var names []string
	for _, p := range plugins {
		manifests, names = append(manifests, &p.Manifest), append(names, p.Name)
	}
	if unused := c.Unused(manifests); err == nil && len(unused) > 0 {
		err = fmt.Errorf("%s: unknown key %q: the plugins are %s", o.config, unused[0], strings.Join(names, ", "))
	}
	return c, err
}

func nothingReconciled(plugins []*catalog.Revision, report *render.Report) error {
	lines := report.Elsewhere
	if len(lines) == 0 {
		for _, p := range plugins {
			for _, kind := range p.Parents {
				lines = append(lines, fmt.Sprintf("%s takes %s in %s", p.Name, kind.Kind, kind.APIVersion))
			}
		}
	}
	return fmt.Errorf("no plugin reconciles any of the input:\n  %s", strings.Join(lines, "\n  "))
}

// reportParents tells of each parent that is not ready.
func reportParents(stderr io.Writer, report *render.Report) (err error) {
	for _, parent := range report.Parents {
		if parent.Problem != nil {
			_, _ = fmt.Fprintln(stderr, terminalSafe(parent.String()))
		}
		_, _ = fmt.Fprint(stderr, terminalSafe(parent.Log))
		if parent.State == engine.Failed {
			err = exitError{code: 1}
		}
	}
	return err
}

func writeObjects(out io.Writer, objects []map[string]any, format string) error {
	if format == "json" {
		return render.WriteJSON(out, objects)
	}
	return render.WriteYAML(out, objects)
}

// terminalSafe keeps a guest's lines from steering the terminal.
func terminalSafe(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return ' '
		}
		return r
	}, text)
}
