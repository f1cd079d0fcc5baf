package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/oci"
	"github.com/tenon/tenon/host/internal/plugin"
)

const plainHTTPUsage = "do without TLS, as a registry on loopback always does"

func newPluginPushCommand() *cobra.Command {
	var options oci.Options
	cmd := &cobra.Command{
		Use:   "push FILE REGISTRY/REPOSITORY[:TAG]",
		Short: "Upload a plugin to an OCI registry",
		Long: `Upload a plugin as a Wasm OCI artifact, with the credentials of "docker login".
The tag defaults to the plugin's version. It prints REPOSITORY@DIGEST, which pins
this file; the same file always gets the same digest.`,
		Example: `  tenon plugin push database.wasm registry.example.com/plugins/database
  tenon plugin push database.wasm localhost:5000/database:dev`,
		Args: withUsage(cobra.ExactArgs(2)),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return []string{"wasm"}, cobra.ShellCompDirectiveFilterFileExt
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := catalog.ReadFile(args[0])
			if err != nil {
				return err
			}
			pushed, err := oci.Push(cmd.Context(), args[1], data, options)
			if err != nil {
				return fmt.Errorf("push %s: %s", args[0], terminalSafe(err.Error()))
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), pushed.Pinned)
			return err
		},
	}
	cmd.Flags().BoolVar(&options.PlainHTTP, "plain-http", false, plainHTTPUsage)
	return cmd
}

func newPluginPullCommand() *cobra.Command {
	var options oci.Options
	var output string
	cmd := &cobra.Command{
		Use:   "pull REGISTRY/REPOSITORY{:TAG|@DIGEST}",
		Short: "Download a plugin from an OCI registry",
		Long: `Download a plugin with the credentials of "docker login", and verify it by
digest. A digest that was pulled before comes from the cache, with no registry.`,
		Example: `  # Write database.wasm, and see what it may do
  tenon plugin pull registry.example.com/plugins/database:0.1.0
  tenon plugin inspect database.wasm

  # Install it into a host that runs with --plugins plugins
  tenon plugin pull registry.example.com/plugins/database:0.1.0 -o plugins/`,
		Args:              withUsage(cobra.ExactArgs(1)),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.CacheDir = catalog.CacheDir()
			pulled, err := oci.Pull(cmd.Context(), args[0], options)
			if err != nil {
				return fmt.Errorf("pull %s", terminalSafe(err.Error()))
			}
			file, err := plugin.Parse(pulled.Data)
			if err != nil {
				return fmt.Errorf("%s: %w", pulled.Pinned, err)
			}
			output = pluginPath(output, file.Manifest.Name)
			if err := replaceFile(output, pulled.Data); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %s from %s\n", output, pulled.Pinned)
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "`file` or folder to write to (default: NAME.wasm)")
	cmd.Flags().BoolVar(&options.PlainHTTP, "plain-http", false, plainHTTPUsage)
	return cmd
}
