package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"merger/integration/internal/peer"
)

// snippet is a fenced code block in a page of the manual.
type snippet struct {
	// kind is the text after the opening fence, such as "sh" or "sql flink".
	kind string
	// text is the content of the block.
	text string
}

var fencedBlock = regexp.MustCompile("(?ms)^```([a-z][a-z ]*)\n(.*?)^```$")

// building matches the manual's commands that build or test merger. Tests remove these lines, because the binary is
// already built. TestPackage… checks that merger can be installed.
var building = regexp.MustCompile(`(?m)^(go install|go test|export PATH).*`)

// page returns the text of a file, given its path from the root of the repository.
func (l *lake) page(path string) string {
	l.Helper()
	return l.readFile(filepath.Join("..", path))
}

// allSnippets returns the snippets of a page, in order. In each snippet, the manual's warehouse /data/lake becomes the
// lake's warehouse, and any other path under /data moves into the lake's directory.
func (l *lake) allSnippets(page string) (snippets []snippet) {
	paths := strings.NewReplacer("/data/lake", l.warehouse, "/data/", l.dir+"/")
	for _, match := range fencedBlock.FindAllStringSubmatch(l.page(page), -1) {
		snippets = append(snippets, snippet{kind: match[1], text: paths.Replace(match[2])})
	}
	return snippets
}

// snippets returns the texts of a page's snippets of one kind. The page must have at least one such snippet.
func (l *lake) snippets(page, kind string) (texts []string) {
	l.Helper()
	for _, s := range l.allSnippets(page) {
		if s.kind == kind {
			texts = append(texts, s.text)
		}
	}
	if texts == nil {
		l.Fatalf("%s has no snippet of the kind %s", page, kind)
	}
	return texts
}

// shell runs a bash script in a folder, with merger on the PATH. The script must succeed. It returns the script's
// standard output.
func (l *lake) shell(folder, script string) string {
	l.Helper()
	command := exec.CommandContext(l.Context(), "bash", "-euo", "pipefail", "-c", script)
	command.Dir = folder
	env := slices.Concat(l.env, []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"),
		"XDG_CACHE_HOME=" + l.state,
	})
	out, err := peer.Output(command, env...)
	l.must(err)
	return out
}
