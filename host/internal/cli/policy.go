package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/tester"
	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/policies"
)

func newPolicyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Start, check and test a folder of Rego policies",
		Long: `Policies decide where a parent is placed (tenon.schedule), what is deleted
(tenon.cleanup), what is written (tenon.apply) and what is read (tenon.access).
A folder's files add to the built-in defaults. These commands need no cluster.`,
		Example: `  tenon policy init my-policies
  tenon policy test my-policies
  tenon run --policies my-policies`,
		// Without a function to run, cobra answers a misspelt subcommand with success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newPolicyInitCommand(), newPolicyCheckCommand(), newPolicyTestCommand())
	return cmd
}

// onPolicyDir makes cmd run on the folder that it is given, or the current one.
func onPolicyDir(cmd *cobra.Command, run func(cmd *cobra.Command, dir string) error) *cobra.Command {
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return run(cmd, ".")
		}
		return run(cmd, args[0])
	}
	return cmd
}

func newPolicyInitCommand() *cobra.Command {
	var withDefaults bool
	cmd := onPolicyDir(&cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a first policy and its test",
		Long:  "Write a working policy and its test into DIR, by default the current folder.\nFiles that exist are kept as they are.",
		Example: `  # Start a folder of policies
  tenon policy init my-policies

  # Also get the built-in defaults, to read or to replace
  tenon policy init my-policies --defaults`,
	}, func(cmd *cobra.Command, dir string) error {
		files := policies.Starter()
		if withDefaults {
			maps.Copy(files, policies.Defaults())
		}
		return writePolicies(cmd.OutOrStdout(), dir, files)
	})
	cmd.Flags().BoolVar(&withDefaults, "defaults", false, "also write the built-in policies; each copy replaces its original while it is there")
	return cmd
}

func writePolicies(out io.Writer, dir string, files policy.Files) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, name)
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			_, _ = fmt.Fprintf(out, "kept %s, which exists\n", path)
			continue
		} else if err != nil {
			return err
		}
		_, err = f.Write(files[name])
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		_, _ = fmt.Fprintf(out, "wrote %s\n", path)
	}
	return nil
}

func newPolicyCheckCommand() *cobra.Command {
	return onPolicyDir(&cobra.Command{
		Use:   "check [DIR]",
		Short: "Compile and type-check policies as the host would",
		Long: `Compile the policies in DIR, by default the current folder, together with the
built-in defaults. It fails, with file and line, on what the host would refuse,
and on a folder that holds no policy.`,
		Example: "  tenon policy check my-policies",
	}, func(cmd *cobra.Command, dir string) error {
		files, err := policy.ReadDir(dir)
		if err != nil {
			return err
		}
		if len(files) == 0 {
			return fmt.Errorf("no policies in %s: tenon policy init writes one", dir)
		}
		if _, err := policy.Compile(files); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(policies.Defaults())) {
			if _, replaced := files[name]; replaced {
				_, _ = fmt.Fprintf(cmd.OutOrStdout(), "%s replaces the built-in file of that name\n", name)
			}
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "ok: the policies in %s compile\n", dir)
		return err
	})
}

func newPolicyTestCommand() *cobra.Command {
	var verbose bool
	cmd := onPolicyDir(&cobra.Command{
		Use:   "test [DIR]",
		Short: "Run the Rego tests of policies",
		Long: `Check the policies in DIR, by default the current folder, then run each rule
named test_* against them and the built-in defaults. It fails if a test fails
or none ran. A failing test shows what it gave to print(). tenon.get and
tenon.list see an empty cluster, unless a test says: with tenon.list as [...]`,
		Example: `  tenon policy test my-policies

  # Name the tests that pass, too
  tenon policy test my-policies --verbose`,
	}, func(cmd *cobra.Command, dir string) error {
		files, err := policy.ReadDir(dir)
		if err != nil {
			return err
		}
		results, err := policy.Test(cmd.Context(), files)
		if err != nil {
			return err
		}
		return reportPolicyTests(cmd.OutOrStdout(), dir, results, verbose)
	})
	cmd.Flags().BoolVar(&verbose, "verbose", false, "list the tests that pass, too")
	return cmd
}

func reportPolicyTests(out io.Writer, dir string, results []*tester.Result, verbose bool) error {
	var passed, failed int
	for _, r := range results {
		outcome := "FAIL"
		switch {
		case r.Skip:
			outcome = "SKIP"
		case r.Pass():
			outcome = "PASS"
			passed++
		default:
			failed++
		}
		if r.Pass() && !verbose {
			continue
		}
		_, _ = fmt.Fprintf(out, "%s %s:%d: %s\n", outcome, r.Location.File, r.Location.Row, r.Name)
		for name, sub := range r.SubResults.Iter {
			if sub.Fail {
				_, _ = fmt.Fprintf(out, "    case %s failed\n", strings.Join(name, "/"))
			}
		}
		if r.Error != nil {
			_, _ = fmt.Fprintf(out, "    %v\n", r.Error)
		}
		for line := range strings.Lines(string(r.Output)) {
			_, _ = fmt.Fprint(out, "    ", line)
		}
	}
	switch {
	case failed > 0:
		return fmt.Errorf("%d of %d tests failed", failed, passed+failed)
	case passed == 0:
		return fmt.Errorf("no tests ran in %s: a test is a rule named test_* in a file named *_test.rego", dir)
	}
	_, err := fmt.Fprintf(out, "ok: %d of %[1]d tests passed\n", passed)
	return err
}
