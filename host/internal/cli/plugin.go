package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/render"
	"github.com/tenon/tenon/host/internal/sandbox"
)

func newPluginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plugin",
		Short: "Write, test, inspect and ship plugins",
		Long:  "A plugin is one .wasm file that carries its code, its manifest and its CUE.",
		Example: `  tenon plugin new my-plugin
  tenon plugin test my-plugin
  tenon plugin build my-plugin -o plugins/my-plugin.wasm
  tenon plugin inspect plugins/my-plugin.wasm`,
		// Without a function to run, cobra answers a misspelt subcommand with success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		newPluginNewCommand(),
		newPluginBuildCommand(),
		newPluginTestCommand(),
		newPluginInspectCommand(),
		newPluginRBACCommand(),
		newPluginPushCommand(),
		newPluginPullCommand(),
	)
	return cmd
}

func newPluginBuildCommand() *cobra.Command {
	var output, module string
	cmd := onPolicyDir(&cobra.Command{
		Use:   "build [DIR]",
		Short: "Compile a folder of CUE and Go into a plugin file",
		Long: `Check plugin.cue in DIR, by default the current folder, compile the Go beside it,
and write one file. The file appears whole, so it can go straight into the
folder of a running host.`,
		Example: `  # Write NAME.wasm
  tenon plugin build my-plugin

  # Install it into a host that runs with --plugins plugins
  tenon plugin build my-plugin -o plugins/

  # Use a module compiled from another language
  tenon plugin build my-plugin --module guest.wasm`,
	}, func(cmd *cobra.Command, dir string) error {
		data, err := buildPlugin(cmd, dir, module)
		if err != nil {
			return err
		}
		file, err := plugin.Parse(data)
		if err != nil {
			return err
		}
		output = pluginPath(output, file.Manifest.Name)
		if err := replaceFile(output, data); err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %s (%.1f MiB)\n", output, float64(len(data))/(1<<20))
		return err
	})
	cmd.Flags().StringVarP(&output, "output", "o", "", "`file` or folder to write to (default: NAME.wasm)")
	cmd.Flags().StringVar(&module, "module", "", "WebAssembly `file` to use instead of compiling Go")
	_ = cmd.MarkFlagFilename("module", "wasm") // the flag exists
	return cmd
}

func buildPlugin(cmd *cobra.Command, dir, module string) ([]byte, error) {
	if module == "" {
		return plugin.Build(cmd.Context(), dir, cmd.ErrOrStderr())
	}
	wasm, err := catalog.ReadFile(module)
	if err != nil {
		return nil, err
	}
	if err := sandbox.Validate(wasm); err != nil {
		return nil, fmt.Errorf("%s: %w", module, err)
	}
	return plugin.Embed(dir, wasm)
}

// pluginPath is the file that --output means, which may be empty or a folder.
func pluginPath(output, name string) string {
	if info, err := os.Stat(output); output == "" || os.IsPathSeparator(output[len(output)-1]) || err == nil && info.IsDir() {
		return filepath.Join(output, name+".wasm")
	}
	return output
}

// replaceFile writes a file, and its folder, so that no reader sees a part of it.
func replaceFile(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, data, 0o644) // a rename would replace the device or pipe
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A host skips names that start with a dot.
	f, err := os.CreateTemp(filepath.Dir(path), ".tenon-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chmod(0o644), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func newPluginInspectCommand() *cobra.Command {
	var crds bool
	format := choice{"", []string{"yaml", "json"}}
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Show what a plugin reconciles, defines and may do",
		Long:  "Show a plugin's manifest. Installing a plugin approves the grants listed here.\nNeither its code nor its CUE runs.",
		Example: `  tenon plugin inspect scheduler.wasm

  # Install its CRDs yourself
  tenon plugin inspect scheduler.wasm --crds | kubectl apply -f -`,
		Args:              withUsage(cobra.ExactArgs(1)),
		ValidArgsFunction: cobra.FixedCompletions([]string{"wasm"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := catalog.ReadFile(args[0])
			if err != nil {
				return err
			}
			file, err := plugin.Parse(data)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return inspect(cmd.OutOrStdout(), file, format.value, crds)
		},
	}
	format.register(cmd, "output", "o", "print the manifest or the CRDs as yaml or json")
	cmd.Flags().BoolVar(&crds, "crds", false, "print only the CustomResourceDefinitions")
	return cmd
}

func inspect(out io.Writer, file *plugin.File, format string, crds bool) error {
	if crds {
		objects := make([]map[string]any, len(file.Manifest.CRDs))
		for i, crd := range file.Manifest.CRDs {
			objects[i], _ = object.Map(crd.Object) // checked with the manifest
		}
		return writeObjects(out, objects, format)
	}
	if format == "" {
		return plugin.Describe(out, file)
	}
	text, err := json.MarshalIndent(struct {
		plugin.Manifest
		Digest string `json:"digest"`
	}{file.Manifest, file.Digest}, "", "  ")
	if err != nil {
		return err
	}
	if format == "json" {
		_, err = fmt.Fprintf(out, "%s\n", text)
		return err
	}
	fields, _ := object.Map(text) // it was made of a struct
	return render.WriteYAML(out, []map[string]any{fields})
}
