package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/loader"
	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/preview"
)

type planOptions struct {
	parentFlags
	files, only    []string
	delete, record string
	audit, objects bool
	restoreWait    time.Duration
}

func newPlanCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan [KIND/NAME]",
		Short: "Show what a host would do to a live cluster, and write nothing",
		Long: `Show, as a diff, what "tenon run" with the same plugins, policies and
configuration would create, change, delete, hold or deny: for every parent, or
for the one named. The plan goes as far as it can without another controller.

As with kubectl diff, the exit code is 0 when there is no difference, 1 when
there is one, and 2 on an error.`,
		Example: `  # A new plugin, policy or configuration
  tenon plan --plugins ./next --policies ./policies --config config.yaml

  # Manifests, which may include Plugins and Policies
  tenon plan --config config.yaml -f requests.yaml

  # A teardown
  tenon plan --config config.yaml --delete database/billing -n team-a

  # What exists today and breaks a policy
  tenon plan --config config.yaml --policies ./policies --audit

  # A case for "tenon plugin test"
  tenon plan --config config.yaml database/billing -n team-a --record billing.txtar`,
		Annotations: map[string]string{reservesExitOne: "true"},
		RunE:        o.run,
	}
	o.register(cmd, "`namespace` of the parent, and of manifests without one (default: the context's)")
	o.sources.register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVarP(&o.files, "filename", "f", nil, "`file` or folder of objects to apply first, or - for stdin; may repeat")
	flags.StringVar(&o.delete, "delete", "", "preview the teardown of the parent `KIND/NAME`")
	flags.BoolVar(&o.audit, "audit", false, "list only what policy objects to, in what exists too")
	flags.StringVar(&o.record, "record", "", "save what the parent's pass reads, without Secret values, as a case in this `file`")
	flags.StringSliceVar(&o.only, "only", nil, "run only the plugins of the folder with these `names`")
	flags.BoolVar(&o.objects, "plugin-objects", true, "also load the cluster's Plugin and Policy objects")
	flags.DurationVar(&o.restoreWait, "restore-wait", engine.DefaultRestoreWait, restoreWaitUsage)
	// The flags exist, so these cannot fail.
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.RegisterFlagCompletionFunc("delete", o.complete)
	return cmd
}

func (o *planOptions) run(cmd *cobra.Command, args []string) error {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	focus := kindAndName(args)
	switch {
	case focus != "" && o.delete != "":
		return errors.New("--delete names the parent: give no other")
	case o.delete != "":
		focus = o.delete
	case focus == "" && o.record != "":
		return errors.New("--record is for one parent: tenon plan KIND/NAME --record FILE")
	}
	docs, err := manifest.Read(o.files, cmd.InOrStdin(), o.config)
	if err != nil {
		return err
	}
	if len(o.files) > 0 && len(docs) == 0 {
		return fmt.Errorf("no objects in %s", strings.Join(o.files, ", "))
	}
	l, err := o.open(ctx, stderr)
	if err != nil {
		return err
	}
	p := preview.New(l.World, time.Now().Truncate(time.Second))
	p.Audit, p.RestoreWait = o.audit, o.restoreWait
	options := loader.Options{PluginDir: o.pluginsIfAny(), PolicyDir: o.policies, Only: o.only, Objects: o.objects, CacheDir: catalog.CacheDir()}
	if err := p.Load(ctx, l.config, options, docs, l.namespace); err != nil {
		return err
	}
	if len(p.Rollouts()) == 0 {
		return errors.New("there are no plugins to plan with: pass --plugins DIR")
	}
	if focus != "" {
		if err := o.focusOn(ctx, p, l, focus); err != nil {
			return err
		}
	}
	if err := p.Settle(ctx); err != nil {
		return err
	}
	if o.record != "" {
		recorded, err := p.Case(ctx, o.record)
		if err == nil {
			err = os.WriteFile(o.record, recorded, 0o644)
		}
		if err != nil {
			return err
		}
	}
	report, err := p.Report(ctx)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(cmd.OutOrStdout(), terminalSafe(report.Text)); err != nil {
		return err
	}
	return o.sumUp(stderr, p, report)
}

func (o *planOptions) focusOn(ctx context.Context, p *preview.Preview, l live, name string) error {
	finder := o.finderFor(l, p.Rollouts())
	defer finder.End()
	parent, err := finder.Find(ctx, name, l.namespace)
	if err != nil && len(o.files) > 0 {
		return fmt.Errorf("%w\nA parent that is new in -f cannot be named: plan without KIND/NAME", err)
	} else if err != nil {
		return err
	}
	if p.Focus = parent.Ref(); o.record != "" {
		p.Record()
	}
	if o.delete != "" {
		return p.Delete(ctx, parent.Home, parent.Object)
	}
	return nil
}

func (o *planOptions) sumUp(stderr io.Writer, p *preview.Preview, report preview.Report) error {
	for _, text := range p.Warnings {
		warning(stderr, text)
	}
	for _, line := range report.Unready {
		_, _ = fmt.Fprintln(stderr, terminalSafe(line))
	}
	n := report.Counts
	if !o.audit {
		_, _ = fmt.Fprintf(stderr, "%d to create, %d to change, %d to delete, ", n["create"], n["change"], n["delete"])
	}
	_, _ = fmt.Fprintf(stderr, "%d held, %d denied\n", n["hold"], n["deny"])
	if report.Text != "" {
		return exitError{code: 1}
	}
	return nil
}
