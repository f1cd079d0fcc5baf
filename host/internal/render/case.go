package render

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/policy"
)

// caseTime is the time in a case until it sets one.
var caseTime = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// Editors add and remove blanks at the end of a line, and txtar would take such a marker for text.
var (
	paddedMarker = regexp.MustCompile(`(?m)^(-- .+ --)[ \t]+$`)
	padding      = regexp.MustCompile(`(?m)[ \t]+$`)
)

func unpadded(text []byte) []byte { return bytes.TrimSpace(padding.ReplaceAll(text, nil)) }

// Suite runs cases: txtar files whose sections take effect in order. docs/plugins.md has the format.
type Suite struct {
	plugins  []*catalog.Revision
	files    policy.Files
	policies *policy.Set
}

// NewSuite returns a Suite in which each case starts with those policies beside the built-in ones.
func NewSuite(plugins []*catalog.Revision, policies policy.Files) (*Suite, error) {
	set, err := policy.Compile(policies)
	return &Suite{plugins, policies, set}, err
}

// Verdict is what came of a case.
type Verdict struct {
	// Diff leads from what the case wants to what happened. It is empty if the case passes.
	Diff string
	// Updated is the case with what happened in each want.
	Updated []byte
	// Log is what the plugins printed. It is set with an error too.
	Log string
}

// Run runs the case in the file with that name.
func (s *Suite) Run(ctx context.Context, name string, data []byte) (v Verdict, err error) {
	if data, err = manifest.Text(name, data); err != nil {
		return v, err
	}
	archive := txtar.Parse(paddedMarker.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("$1")))
	if len(archive.Files) == 0 || archive.Files[len(archive.Files)-1].Name != "want" {
		return v, fmt.Errorf(`%s: a case must end with a section that starts with the line "-- want --"`, name)
	}
	c := &caseRun{Renderer: New(s.plugins, s.policies, caseTime), name: name, files: policy.Files{}, uids: map[string]string{}}
	maps.Copy(c.files, s.files)
	wanted := string(txtar.Format(archive))
	passed := true
	line := 1 + bytes.Count(archive.Comment, []byte("\n"))
	for i, section := range archive.Files {
		if section.Name != "want" {
			err = c.set(section, line)
		} else if archive.Files[i].Data, err = c.settle(ctx); err != nil {
			err = fmt.Errorf("%s:%d: %w", name, line, err)
		}
		if v.Log = c.log.String(); err != nil {
			return v, err
		}
		passed = passed && bytes.Equal(unpadded(section.Data), unpadded(archive.Files[i].Data))
		line += 1 + bytes.Count(section.Data, []byte("\n"))
	}
	if v.Updated = txtar.Format(archive); !passed {
		v.Diff = udiff.Unified("want", "got", wanted, string(v.Updated))
	}
	return v, nil
}

type caseRun struct {
	*Renderer
	name  string
	files policy.Files
	// uids holds what to show for each UID that the case did not choose.
	uids map[string]string
	// given is the text of all input so far.
	given []byte
	// reconciled says that there has been a parent.
	reconciled bool
	log        strings.Builder
}

// set applies the section whose marker is on that line.
func (c *caseRun) set(section txtar.File, line int) (err error) {
	// With the lines before it, errors count from the top of the file.
	placed := append(bytes.Repeat([]byte("\n"), line), section.Data...)
	word := string(bytes.TrimSpace(section.Data))
	switch name := section.Name; {
	case name == "config.yaml":
		c.Config, err = config.Parse(c.name, placed)
		return err
	case name == "input.yaml":
		docs, err := manifest.Parse(c.name, placed)
		if err == nil {
			c.given = append(c.given, section.Data...)
			_, err = c.Add(docs)
		}
		return err
	case name == "now":
		c.World.Now, err = ParseTime(word)
	case name == "assume-ready":
		if c.AssumeReady = word != "false"; c.AssumeReady && word != "" && word != "true" {
			err = errors.New("assume-ready is empty, true or false")
		}
	case path.Ext(name) == ".rego" || path.Base(name) == "data.yaml" || path.Ext(name) == ".json" && name != "input.json" && name != "config.json":
		if c.files[name] = section.Data; word == "" {
			delete(c.files, name)
		}
		c.Policies, err = policy.Compile(c.files)
	default:
		err = fmt.Errorf("unknown section %q: use config.yaml, input.yaml, NAME.rego, data.yaml, now, assume-ready or want", name)
	}
	if err != nil {
		return fmt.Errorf("%s:%d: %w", c.name, line, err)
	}
	return nil
}

// settle returns what belongs in a want.
func (c *caseRun) settle(ctx context.Context) ([]byte, error) {
	for _, found := range c.World.Objects() {
		c.nameUID(found.Object)
	}
	report, err := c.Settle(ctx)
	if err != nil {
		return nil, err
	}
	for _, parent := range report.Parents {
		if c.log.WriteString(parent.Log); parent.Trapped {
			return nil, errors.New(parent.String())
		}
	}
	for _, change := range report.Changes {
		if change.After == nil {
			continue
		}
		if err := c.checkKeys(change.Ref, object.Encode(change.After)); err != nil {
			return nil, fmt.Errorf("the plugin writes what its CRD would drop: %w", err)
		}
	}
	if c.reconciled = c.reconciled || len(report.Parents) > 0; !c.reconciled {
		return nil, errors.New(strings.Join(append([]string{"the case has no parent for the plugin"}, report.Elsewhere...), ": "))
	}
	return c.describe(report)
}
