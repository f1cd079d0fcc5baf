package plugin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Describe writes what a person should know before installing a plugin.
func Describe(w io.Writer, f *File) error {
	var text strings.Builder
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = strings.Map(printable, cell)
		}
		text.WriteString(strings.Join(cells, "\t") + "\n")
	}
	table := func(title string, rows int, columns ...string) {
		if rows > 0 {
			text.WriteString("\n" + title + ":\n")
			row(columns...)
		}
	}
	home := func(path string) string {
		if path == "" {
			return "hosting cluster"
		}
		return "config " + path
	}

	m := f.Manifest
	row("Name:", m.Name)
	row("Version:", m.Version)
	if m.Description != "" {
		row("Description:", m.Description)
	}
	row("Digest:", f.Digest)
	row("Module:", fmt.Sprintf("%.1f MiB, ABI version %d", float64(len(f.Wasm))/(1<<20), m.ABI))
	row("Config key:", cmp.Or(m.ConfigKey, m.Name))
	row("Limits:", fmt.Sprintf("%d fuel, %d MiB and %d s per call", m.Limits.Fuel, m.Limits.MemoryMiB, m.Limits.Seconds))
	row("CUE:", strings.Join(slices.Sorted(maps.Keys(f.Sources)), ", "))

	table("Reconciles", len(m.Parents), "  KIND", "API VERSION", "HOME", "STATUS", "FINALIZER")
	for _, p := range m.Parents {
		finalizer := p.Finalizer
		if p.Finalize {
			finalizer += " (with a step of its own)"
		}
		row("  "+p.Kind, p.APIVersion, home(p.Home), string(p.Status), finalizer)
	}
	table("Defines", len(m.CRDs), "  CRD", "SCOPE", "HOME")
	for _, c := range m.CRDs {
		var d definition
		if err := json.Unmarshal(c.Object, &d); err != nil {
			return err
		}
		row("  "+d.Metadata.Name, d.Spec.Scope, home(c.Home))
	}
	table("Grants", len(m.Grants), "  VERBS", "KINDS", "GROUP", "TARGETS")
	for _, g := range m.Grants {
		var verbs []string
		for _, verb := range g.Verbs {
			verbs = append(verbs, string(verb))
		}
		row("  "+strings.Join(verbs, ", "), strings.Join(g.Kinds, ", "), cmp.Or(g.Group, "(core)"), strings.Join(g.Targets, ", "))
	}
	table("Places parents on", len(m.Places), "  KIND", "GROUP")
	for _, p := range m.Places {
		row("  "+p.Kind, cmp.Or(p.Group, "(core)"))
	}

	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(aligned, text.String()); err != nil {
		return err
	}
	return aligned.Flush()
}

// printable keeps an author's text from steering the terminal.
func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return ' '
	}
	return r
}
