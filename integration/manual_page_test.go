package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// manualPage runs the snippets of one page of the manual, as a reader would type them. The reader's working directory
// is the lake's directory, which holds a copy of the folder examples.
type manualPage struct {
	*lake
	// path is the page's path from the root of the repository.
	path string
	// unused holds the snippets that no step of the test has taken yet, in the order of the page.
	unused []snippet
	// replacements lists pairs of a text in the manual and the text that the test uses instead.
	replacements []string
	// shellFunctions is put before every script. It defines the stand-ins for programs that a reader has installed.
	shellFunctions string
}

func openManualPage(t *testing.T, path string) *manualPage {
	m := &manualPage{lake: newLake(t), path: path}
	m.warehouse = filepath.Join(m.dir, "lake")
	m.env = append(m.env, "WAREHOUSE="+m.warehouse)
	m.must(os.CopyFS(filepath.Join(m.dir, "examples"), os.DirFS("../examples")))
	m.unused = m.allSnippets(path)
	m.replace("go run ./cmd/merger", "TMPDIR=$PWD merger")
	return m
}

// replace changes a text in all snippets that are taken from now on.
func (m *manualPage) replace(old, replacement string) {
	m.replacements = append(m.replacements, old, replacement)
}

// next takes the first unused snippet of a kind, and returns its text.
func (m *manualPage) next(kind string) string {
	m.Helper()
	at := slices.IndexFunc(m.unused, func(s snippet) bool { return s.kind == kind })
	if at < 0 {
		m.Fatalf("%s has no more snippets of the kind %s", m.path, kind)
	}
	text := m.unused[at].text
	m.unused = slices.Delete(m.unused, at, at+1)
	return strings.NewReplacer(m.replacements...).Replace(text)
}

// runScript runs shell commands, and returns their standard output.
func (m *manualPage) runScript(script string) string {
	m.Helper()
	return m.shell(m.dir, m.shellFunctions+building.ReplaceAllString(script, ""))
}

// runNextScript runs the next snippet of shell commands, and returns their standard output.
func (m *manualPage) runNextScript() string {
	m.Helper()
	return m.runScript(m.next("sh"))
}

// runInOrder runs all unused snippets from top to bottom. A snippet of the kind sh runs in bash, and a snippet of the
// kind sql runs in merger sql. A snippet of the kind text must be part of the output of the snippet before it.
func (m *manualPage) runInOrder() {
	m.Helper()
	output := ""
	for len(m.unused) > 0 {
		switch kind := m.unused[0].kind; kind {
		case "sh":
			output = m.runNextScript()
		case "sql":
			output = m.merger("sql", m.next("sql"))
		case "text":
			m.expectNextTextIn(output)
		default:
			m.Fatalf("%s has a snippet of the kind %s, which needs a step of its own in manualTests", m.path, kind)
		}
	}
}

// varyingOutput matches the parts of merger's output that differ from run to run: times and snapshot numbers.
var varyingOutput = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|Snapshot \d+|"snapshot": \d+`)

func withoutVaryingParts(output string) string { return varyingOutput.ReplaceAllString(output, "") }

// expectNextTextIn checks that the page's next snippet of the kind text is part of some commands' output.
func (m *manualPage) expectNextTextIn(output string) {
	m.Helper()
	m.expectParts(withoutVaryingParts(output), withoutVaryingParts(m.next("text")))
}

// awaitNextText repeats the next shell snippet, which must change nothing, until it prints the next text snippet.
// That is how a test waits for the checkpoint of a job in the background.
func (m *manualPage) awaitNextText() {
	m.Helper()
	// The command fails while the job has not created its table yet.
	script := strings.TrimSpace(m.next("sh")) + " 2>&1 || true"
	want := withoutVaryingParts(m.next("text"))
	got := ""
	m.Cleanup(func() {
		if !strings.Contains(got, want) {
			m.Logf("the last output was\n%s", got)
		}
	})
	m.eventually("the output\n"+want, func() bool {
		got = withoutVaryingParts(m.runScript(script))
		return strings.Contains(got, want)
	})
}

// markdownLink matches a link within the repository. Its groups are the path and the anchor, and either may be empty.
var markdownLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)

// checkLinks checks that each link of the page leads to a file, and that each anchor names a heading of that file.
func (m *manualPage) checkLinks() {
	for _, link := range markdownLink.FindAllStringSubmatch(m.page(m.path), -1) {
		target := m.path
		if link[1] != "" {
			target = filepath.Join(filepath.Dir(m.path), link[1])
		}
		if _, err := os.Stat(filepath.Join("..", target)); err != nil {
			m.Errorf("%s: %v", m.path, err)
			continue
		}
		anchor := link[2]
		if anchor != "" && !hasHeading(m.page(target), anchor) {
			m.Errorf("%s links to %s, which has no heading %s", m.path, target, anchor)
		}
	}
}

// hasHeading reports whether a page has a heading for an anchor. An anchor has the heading's words without
// apostrophes, joined by hyphens.
func hasHeading(page, anchor string) bool {
	heading := regexp.MustCompile(`(?mi)^#+ \W*` + strings.ReplaceAll(anchor, "-", `\W+`) + `\W*$`)
	return heading.MatchString(strings.ReplaceAll(page, "'", ""))
}
