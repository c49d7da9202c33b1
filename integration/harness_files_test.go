package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// write creates or replaces a file in the lake's directory, and returns its full path.
func (l *lake) write(name, text string) string {
	l.Helper()
	path := filepath.Join(l.dir, name)
	l.must(os.MkdirAll(filepath.Dir(path), 0o777))
	l.must(os.WriteFile(path, []byte(text), 0o666))
	return path
}

// readFile returns the text of a file that must exist.
func (l *lake) readFile(path string) string {
	l.Helper()
	text, err := os.ReadFile(path)
	l.must(err)
	return string(text)
}

// replaceInFile replaces the first occurrence of old in a file, and returns the file's path.
func (l *lake) replaceInFile(path, old, replacement string) string {
	l.Helper()
	text := l.readFile(path)
	if !strings.Contains(text, old) {
		l.Fatalf("%s does not contain %q", path, old)
	}
	l.must(os.WriteFile(path, []byte(strings.Replace(text, old, replacement, 1)), 0o666))
	return path
}

// appendText adds text to a file in the lake's directory, and creates the file if it is missing.
func (l *lake) appendText(name, text string) {
	old, _ := os.ReadFile(filepath.Join(l.dir, name))
	l.write(name, string(old)+text)
}

// appendLines adds whole lines to a file in the lake's directory, and creates the file if it is missing.
func (l *lake) appendLines(name string, lines ...string) {
	l.appendText(name, strings.Join(lines, "\n")+"\n")
}

func (l *lake) renameFile(from, to string) {
	l.must(os.Rename(filepath.Join(l.dir, from), filepath.Join(l.dir, to)))
}

// tableFolder returns the folder of a table in the database named default.
func tableFolder(warehouse, table string) string {
	return filepath.Join(warehouse, "default.db", table)
}

// filesOf returns the files of the table t that match a pattern, such as "bucket-0/*.parquet".
func (l *lake) filesOf(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(tableFolder(l.warehouse, "t"), pattern))
	l.must(err)
	return paths
}

// filesIn returns the paths of all files below a folder, in lexical order. It leaves out what it cannot read.
func filesIn(folder string) (paths []string) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// contentsOf returns the content of every file below a folder, by path. Folders are included, with empty content.
func (l *lake) contentsOf(folder string) map[string]string {
	contents := map[string]string{}
	l.must(filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		contents[path] = string(data)
		return err
	}))
	return contents
}

// noSecretIn checks that no file below a folder contains a secret as plain text. That is enough, since options are
// stored only in uncompressed files.
func (l *lake) noSecretIn(folder string) {
	l.Helper()
	for _, path := range filesIn(folder) {
		data, _ := os.ReadFile(path)
		if containsSecret(string(data)) {
			l.Errorf("%s holds a secret", path)
		}
	}
}
