package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/host/internal/render"
)

const maxCaseSize = 16 << 20

type pluginTest struct {
	update, verbose     bool
	run, policies, wasm string
}

func newPluginTestCommand() *cobra.Command {
	var t pluginTest
	cmd := onPolicyDir(&cobra.Command{
		Use:   "test [DIR]",
		Short: "Run a plugin's cases, with no cluster",
		Long: `Build the plugin in DIR, by default the current folder, and run each case in
DIR/testdata/*.txtar. A case is a comment, then sections that take effect in
order and may repeat:

  -- config.yaml --    the host's configuration
  -- NAME.rego --      a policy; an empty one removes it
  -- input.yaml --     objects to create or merge-patch; a deletionTimestamp deletes
  -- now --            the time, at first 2026-01-01T00:00:00Z
  -- assume-ready --   from here on every wait passes
  -- want --           run until nothing changes, and compare what happened`,
		Example: `  tenon plugin test my-plugin

  # Fill in each "want" of the cases about deletion, then read them
  tenon plugin test my-plugin --run delet --update`,
	}, func(cmd *cobra.Command, dir string) error {
		return t.runAll(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr(), dir)
	})
	flags := cmd.Flags()
	flags.BoolVar(&t.update, "update", false, "write what happened into each want")
	flags.BoolVar(&t.verbose, "verbose", false, "list the cases that pass too, with what the plugin printed")
	flags.StringVar(&t.run, "run", "", "run only the cases whose name matches this `regexp`")
	flags.StringVar(&t.policies, "policies", "", "`folder` of Rego and data to add to the built-in policies")
	flags.StringVar(&t.wasm, "wasm", "", "test this plugin `file` instead of building one")
	// The flags exist, so these cannot fail.
	_ = cmd.MarkFlagDirname("policies")
	_ = cmd.MarkFlagFilename("wasm", "wasm")
	return cmd
}

func (t pluginTest) runAll(ctx context.Context, out, progress io.Writer, dir string) error {
	cases, err := t.cases(filepath.Join(dir, "testdata"))
	if err != nil {
		return err
	}
	var policies policy.Files
	if t.policies != "" {
		if policies, err = policy.ReadDir(t.policies); err != nil {
			return err
		}
	}
	revision, err := t.open(ctx, progress, dir)
	if err != nil {
		return err
	}
	defer revision.Close()
	if err := revision.Load(ctx); err != nil {
		return err
	}
	suite, err := render.NewSuite([]*catalog.Revision{revision}, policies)
	if err != nil {
		return err
	}
	failed := 0
	for _, file := range cases {
		word, details := t.runCase(ctx, suite, file)
		if err := ctx.Err(); err != nil {
			return err
		}
		if word == "FAIL" {
			failed++
		}
		if word != "PASS" || t.verbose {
			_, _ = fmt.Fprintln(out, word, file)
			for line := range strings.Lines(details) {
				_, _ = fmt.Fprintln(out, "   ", strings.TrimSuffix(line, "\n"))
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d cases failed", failed, len(cases))
	}
	_, err = fmt.Fprintf(out, "ok: %d of %[1]d cases passed\n", len(cases))
	return err
}

func (t pluginTest) cases(dir string) ([]string, error) {
	pattern, err := regexp.Compile(t.run)
	if err != nil {
		return nil, fmt.Errorf("--run: %w", err)
	}
	files, err := manifest.Find(dir, ".txtar")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("no cases in %s: a case is a file named *.txtar", dir)
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		return !pattern.MatchString(strings.TrimSuffix(filepath.Base(file), ".txtar"))
	})
	if len(files) == 0 {
		return nil, fmt.Errorf("no case in %s matches %q", dir, t.run)
	}
	return files, nil
}

func (t pluginTest) open(ctx context.Context, progress io.Writer, dir string) (*catalog.Revision, error) {
	if t.wasm != "" {
		return catalog.OpenFile(t.wasm, catalog.CacheDir())
	}
	data, err := plugin.Build(ctx, dir, progress)
	if err != nil {
		return nil, err
	}
	return catalog.Open(data, catalog.CacheDir())
}

func (t pluginTest) runCase(ctx context.Context, suite *render.Suite, file string) (word, details string) {
	data, err := manifest.ReadFile(file, maxCaseSize)
	if err != nil {
		return "FAIL", err.Error()
	}
	verdict, err := suite.Run(ctx, file, data)
	switch {
	case err != nil:
		return "FAIL", err.Error() + "\n" + terminalSafe(verdict.Log)
	case verdict.Diff == "":
		return "PASS", terminalSafe(verdict.Log)
	case !t.update:
		return "FAIL", verdict.Diff + terminalSafe(verdict.Log) + "If that is right, run again with --update."
	}
	if err := replaceFile(file, verdict.Updated); err != nil {
		return "FAIL", err.Error()
	}
	return "UPDATED", ""
}
