// Report runs conformance tests, prints a table of them and writes JUnit XML. It
// is behind "make conformance", whose variables its messages name.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

type options struct {
	cluster, plugin, sample, config, retains, junit string
	packages                                        []string
}

func main() {
	var o options
	flag.StringVar(&o.cluster, "cluster", "", "kubeconfig `file` of the cluster to run on (default: a local control plane)")
	flag.StringVar(&o.plugin, "plugin", "", "check this .wasm `file`, and not the packages")
	flag.StringVar(&o.sample, "sample", "", "`file` with the plugin's parents and what they need")
	flag.StringVar(&o.config, "config", "", "the host's configuration `file` for the plugin")
	flag.StringVar(&o.retains, "retains", "", "`kinds` that the plugin leaves behind on purpose, with commas between")
	flag.StringVar(&o.junit, "junit", "", "`file` to write JUnit XML to")
	flag.Parse()
	o.packages = flag.Args()
	passed, err := o.run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(2)
	} else if !passed {
		os.Exit(1)
	}
}

// check also makes the paths absolute, since each test runs in its own folder.
func (o *options) check() error {
	switch {
	case o.plugin == "" && o.sample+o.config+o.retains != "":
		return errors.New("SAMPLE, CONFIG and RETAINS go with PLUGIN=FILE.wasm")
	case o.plugin != "" && filepath.Ext(o.plugin) != ".wasm":
		return fmt.Errorf("PLUGIN: %q is no .wasm file: make one with `tenon plugin build`", o.plugin)
	case o.plugin != "" && o.sample == "":
		return errors.New("PLUGIN needs SAMPLE=FILE.yaml, with a resource that it reconciles")
	}
	for name, path := range map[string]*string{"CLUSTER": &o.cluster, "PLUGIN": &o.plugin, "SAMPLE": &o.sample, "CONFIG": &o.config} {
		if *path == "" {
			continue
		}
		// Some shells leave the ~ of CLUSTER=~/file to make.
		if rest, ok := strings.CutPrefix(*path, "~/"); ok {
			*path = filepath.Join(os.Getenv("HOME"), rest)
		}
		info, err := os.Stat(*path)
		if err == nil && info.IsDir() {
			err = fmt.Errorf("%q is a folder, not a file", *path)
		} else if err == nil {
			*path, err = filepath.Abs(*path)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (o *options) command() *exec.Cmd {
	args := []string{"test", "-json", "-count=1", "-timeout=60m"}
	if o.cluster != "" {
		// One package would take another's parents and CRDs for the cluster's own.
		args = append(args, "-p=1")
	}
	if o.plugin != "" {
		args = append(args, "-run=^TestPlugin$", "./conformance/contract")
	} else {
		args = append(args, o.packages...)
	}
	cmd := exec.Command("go", args...)
	// Each is set even if empty, so that the environment chooses no cluster.
	cmd.Env = append(os.Environ(), "TENON_TEST_KUBECONFIG="+o.cluster, "TENON_TEST_KCP_KUBECONFIG=",
		"TENON_TEST_PLUGIN="+o.plugin, "TENON_TEST_SAMPLE="+o.sample, "TENON_TEST_CONFIG="+o.config, "TENON_TEST_RETAINS="+o.retains)
	cmd.Stderr = os.Stderr
	return cmd
}

func (o *options) run() (passed bool, err error) {
	if err := o.check(); err != nil {
		return false, err
	}
	if o.cluster == "" {
		fmt.Fprintln(os.Stderr, "running on a local control plane")
	} else {
		fmt.Fprintf(os.Stderr, "running on the cluster of %q\n", o.cluster)
	}
	// An interrupt reaches the tests too. Stay until they have cleaned up.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGHUP)
	cmd := o.command()
	events, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return false, err
	}
	var suites []suite
	unread := collect(events, func(s suite) {
		suites = append(suites, s)
		printSuite(os.Stdout, s)
	})
	failed := cmd.Wait()
	counts := printSummary(os.Stdout, suites)
	if o.junit != "" {
		if err := writeJUnit(o.junit, suites); err != nil {
			return false, err
		}
		fmt.Fprintln(os.Stderr, "wrote", o.junit)
	}
	if counts[pass]+counts[fail] == 0 {
		return false, errors.New("nothing was checked")
	}
	return failed == nil && counts[fail] == 0, unread
}
