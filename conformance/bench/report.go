package main

import (
	"fmt"
	"slices"
)

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// figures holds what each run measured, by name.
type figures map[string][]float64

func (f figures) add(name string, value float64) { f[name] = append(f[name], value) }
func (f figures) of(name string) float64         { return median(f[name]) }

func heading(title, first, second string) {
	fmt.Printf("\n%-44s %14s %14s %8s   %s\n", title, first, second, "", "target")
}

// ratio prints two figures, and how many times the first the second is.
func ratio(name, unit string, base, value, most float64) {
	row(name, quantity(base, unit), quantity(value, unit), fmt.Sprintf("%.2fx", value/base), value/base <= most, fmt.Sprintf("%gx", most))
}

// growth prints two figures and their difference.
func growth(name, unit string, before, after, most float64) {
	row(name, quantity(before, unit), quantity(after, unit), fmt.Sprintf("%+.1f", after-before), after-before <= most, fmt.Sprintf("+%g %s", most, unit))
}

// limit prints a figure that has a bound of its own. other may be empty.
func limit(name, unit, other string, value, most float64) {
	row(name, other, quantity(value, unit), "", value <= most, fmt.Sprintf("%g %s", most, unit))
}

func quantity(value float64, unit string) string { return fmt.Sprintf("%.2f %-3s", value, unit) }

func row(name, first, second, relation string, met bool, target string) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	fmt.Printf("  %-42s %14s %14s %8s   %-9s %s\n", name, first, second, relation, target, verdict)
}
