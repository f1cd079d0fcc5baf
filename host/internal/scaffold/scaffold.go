// Package scaffold writes the folder that a plugin's author starts from.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"
	_ "unsafe" // for go:linkname

	"github.com/gobuffalo/flect"

	_ "github.com/tenon/tenon/sdk" // for sdkSource
)

// templates end in .tmpl, since a go.mod would make their folder another module.
//
//go:embed all:template
var templates embed.FS

//go:linkname sdkSource github.com/tenon/tenon/sdk.source
var sdkSource embed.FS

// maxNameLength leaves room for what the host and Kubernetes add to a name.
const maxNameLength = 40

var nameSyntax = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)

type names struct{ Name, Kind, Plural string }

// Write makes the folder name in the current one. It holds a plugin of that
// name and a copy of the SDK, so that it builds with no network.
func Write(name string) error {
	switch {
	case !nameSyntax.MatchString(name) || len(name) > maxNameLength:
		return fmt.Errorf("%.80q cannot name a plugin: use up to %d lower-case letters, digits and single inner dashes, starting with a letter, as in web-app", name, maxNameLength)
	case name == "connections":
		return errors.New(`"connections" cannot name a plugin: it is the host's key in the configuration`)
	}
	n := names{Name: name, Plural: flect.Pluralize(strings.ReplaceAll(name, "-", ""))}
	for word := range strings.SplitSeq(name, "-") {
		n.Kind += strings.ToUpper(word[:1]) + word[1:]
	}

	if err := os.Mkdir(name, 0o755); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists here, and is unchanged: choose another name, or move it away", name)
	} else if err != nil {
		return err
	}
	if err := errors.Join(writeTemplates(n), writeSDK(filepath.Join(name, "third_party", "tenon", "sdk"))); err != nil {
		return errors.Join(err, os.RemoveAll(name))
	}
	return nil
}

func writeTemplates(n names) error {
	return eachFile(templates, func(file string, data []byte) error {
		var text bytes.Buffer
		if err := template.Must(template.New(file).Parse(string(data))).Execute(&text, n); err != nil {
			return err
		}
		return writeFile(n.Name, strings.TrimSuffix(strings.TrimPrefix(file, "template/"), ".tmpl"), text.Bytes())
	})
}

func writeSDK(dir string) error {
	return eachFile(sdkSource, func(file string, data []byte) error {
		if file == "source.go" || strings.HasSuffix(file, "_test.go") {
			return nil
		}
		return writeFile(dir, file, data)
	})
}

func eachFile(files embed.FS, visit func(file string, data []byte) error) error {
	return fs.WalkDir(files, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := files.ReadFile(file)
		if err != nil {
			return err
		}
		return visit(file, data)
	})
}

func writeFile(dir, file string, data []byte) error {
	if err := os.MkdirAll(filepath.Join(dir, path.Dir(file)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, file), data, 0o644)
}
