package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/lookup"
	"github.com/tenon/tenon/host/internal/release"
	"github.com/tenon/tenon/sdk/abi"
)

type releaseOptions struct {
	parentFlags
	all, dryRun bool
}

func newReleaseCommand() *cobra.Command {
	var o releaseOptions
	cmd := &cobra.Command{
		Use:   "release KIND/NAME|--all",
		Short: "Remove Tenon's finalizers, marks and inventory, and leave the objects",
		Long: `Let go of a parent and its objects, on every target. Nothing is deleted, though
a parent that waited only for Tenon's finalizer then goes.

The parent is left with the annotation tenon.dev/paused=released, so that a host
does not take it up again. If a release is cut short, run it again.

KIND/NAME may also be an object whose parent no longer exists.`,
		Example: `  tenon release database/billing -n team-a

  # Before uninstalling: see what there is, then let go of it
  tenon release --all --dry-run
  tenon release --all --config config.yaml`,
		RunE: o.run,
	}
	o.register(cmd, "`namespace` of the parent (default: the context's or, with --all, every one)")
	o.registerHomes(cmd)
	cmd.Flags().BoolVar(&o.all, "all", false, "release every parent")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "list what would be released, and write nothing")
	return cmd
}

func (o *releaseOptions) run(cmd *cobra.Command, args []string) error {
	if o.all == (len(args) > 0) {
		return exitError{2, errors.New("give either KIND/NAME or --all")}
	}
	ctx := cmd.Context()
	finder, namespace, err := o.finder(ctx, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer finder.End()
	told := map[string]bool{}
	r := release.Release{Finder: finder, DryRun: o.dryRun, Tell: func(ref abi.Ref, outcome string) {
		line := ref.String() + " " + outcome
		if o.dryRun {
			line += " (dry run)"
		}
		if !told[line] { // a shared object is on several inventories
			told[line] = true
			_, _ = fmt.Fprintln(cmd.OutOrStdout(), terminalSafe(line))
		}
	}}
	r.Warn = func(err error) { warning(cmd.ErrOrStderr(), err.Error()) }
	var parent lookup.Parent
	if o.all {
		err = r.All(ctx, o.overrides.Context.Namespace)
	} else if parent, err = finder.Find(ctx, kindAndName(args), namespace); err == nil {
		err = r.One(ctx, parent)
	}
	if err == nil && len(told) == 0 {
		_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "nothing to release: found no inventory and no finalizer of Tenon's")
	}
	if o.all && o.config == "" {
		warning(cmd.ErrOrStderr(), "looked for parents only on this cluster: for those on a named connection or in kcp, pass the host's --config")
	}
	return err
}
