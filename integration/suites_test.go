package integration

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The Makefile selects the tests that have the build tag interop by the prefixes of their names. A test with any other
// name would never run.
func TestEveryInteropTestIsInAMakeTarget(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.expectParts(l.readFile("../Makefile"), "-run '^TestInterop'", "-run '^Test(Interop|Slow)'", "-run '^TestPackage'")
	selected := regexp.MustCompile(`^Test(Interop|Slow|Package)`)
	testFunction := regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	files, err := filepath.Glob("*_test.go")
	l.must(err)
	for _, file := range files {
		source := l.readFile(file)
		if !strings.HasPrefix(source, "//go:build") {
			continue
		}
		for _, match := range testFunction.FindAllStringSubmatch(source, -1) {
			if !selected.MatchString(match[1]) {
				t.Errorf("%s: no Make target runs %s; its name must match %s", file, match[1], selected)
			}
		}
	}
}
