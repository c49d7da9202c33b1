package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"merger/integration/internal/peer"
)

var fenced = regexp.MustCompile("(?ms)^```([a-z][a-z ]*)\n(.*?)^```$")

// page returns a file of the project.
func (l *lake) page(name string) string {
	text, err := os.ReadFile(filepath.Join("..", name))
	l.must(err)
	return string(text)
}

// snippets returns a page's blocks of one kind, with the lake's own warehouse in place of the manual's.
func (l *lake) snippets(page, kind string) (texts []string) {
	l.Helper()
	for _, block := range fenced.FindAllStringSubmatch(l.page(page), -1) {
		if block[1] == kind {
			texts = append(texts, strings.NewReplacer("/data/lake", l.warehouse, "/data/", l.dir+"/").Replace(block[2]))
		}
	}
	if texts == nil {
		l.Fatalf("%s has no block of %s", page, kind)
	}
	return texts
}

// shell runs a script in a folder, as a user who has installed merger.
func (l *lake) shell(folder, script string) string {
	l.Helper()
	command := exec.CommandContext(l.Context(), "bash", "-euo", "pipefail", "-c", script)
	command.Dir = folder
	out, err := peer.Output(command, append(l.env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"), "XDG_CACHE_HOME="+l.state)...)
	l.must(err)
	return out
}
