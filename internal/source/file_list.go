package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"
)

const relativePathHint = "a relative 'path' starts from the working directory"

// listing holds the files that a file source's option 'path' covers at one moment.
type listing struct {
	// paths is sorted by compareNaturally.
	paths []string
	// sizes holds the size in bytes of each listed file.
	sizes map[string]int64
	// links holds the paths that are symbolic links.
	links []string
	// skipped holds the temporary and backup files that were left out.
	skipped []string
}

func (l *listing) has(path string) bool {
	_, listed := l.sizes[path]
	return listed
}

func (l *listing) hasBytes(path string) bool { return l.sizes[path] > 0 }

// listFiles lists a file, or the files in a folder and its subfolders. If root does not exist, it is tried as a glob
// pattern.
func listFiles(root string, log *zap.Logger) (*listing, error) {
	l := &listing{sizes: map[string]int64{}}
	_, err := os.Stat(root)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		err = l.add(root)
	case strings.ContainsAny(root, "*?["):
		err = l.addMatches(root)
	default:
		err = fmt.Errorf("there is no file or folder %s; %s", root, relativePathHint)
	}
	if err != nil {
		return nil, err
	}
	l.dropAliases()
	slices.SortFunc(l.paths, compareNaturally)
	if len(l.skipped) > 0 {
		log.Info("passed over temporary and backup files",
			zap.Int("count", len(l.skipped)), zap.String("first", l.skipped[0]))
	}
	return l, nil
}

func (l *listing) addMatches(pattern string) error {
	if strings.Contains(pattern, "**") {
		return fmt.Errorf("the pattern %s has **, which is not supported; write a * for each level, "+
			"or name the folder, which is read with its subfolders", pattern)
	}
	matches, err := filepath.Glob(pattern)
	if err != nil {
		return fmt.Errorf("%s: %w", pattern, err)
	}
	if len(matches) == 0 {
		return fmt.Errorf("no file matches the pattern %s; %s", pattern, relativePathHint)
	}
	for _, path := range matches {
		if err := l.addFound(path); err != nil {
			return err
		}
	}
	return nil
}

// add lists a file, or all files in a folder and its subfolders.
func (l *listing) add(path string) error {
	info, err := os.Lstat(path)
	isLink := err == nil && info.Mode()&fs.ModeSymlink != 0
	if isLink {
		info, err = os.Stat(path)
	}
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return l.addFolder(path)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file, so it could not be read again after a crash; "+
			"save it to a file", path)
	case slices.Contains(unsupportedArchives, suffixOf(path)):
		return fmt.Errorf("%s is an archive of a kind that is not supported; unpack it, or use .gz or .zst", path)
	}
	l.paths = append(l.paths, path)
	l.sizes[path] = info.Size()
	if isLink {
		l.links = append(l.links, path)
	}
	return nil
}

func (l *listing) addFolder(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := l.addFound(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// addFound is like add, for a path that was found in a folder or by a pattern, and not named by the user. It skips
// temporary files and, as Flink does, names that start with "." or "_".
func (l *listing) addFound(path string) error {
	switch name := filepath.Base(path); {
	case strings.HasPrefix(name, "."), strings.HasPrefix(name, "_"):
		return nil
	case isTemporary(name):
		l.skipped = append(l.skipped, path)
		return nil
	}
	return l.add(path)
}

// dropAliases removes each symbolic link, such as latest.jsonl, whose target is also listed under its own name. The
// file would otherwise be read twice.
func (l *listing) dropAliases() {
	if len(l.links) == 0 {
		return
	}
	isLink := map[string]bool{}
	for _, link := range l.links {
		isLink[link] = true
	}
	isTarget := map[string]bool{}
	for _, path := range l.paths {
		if target, err := filepath.EvalSymlinks(path); err == nil && !isLink[path] {
			isTarget[target] = true
		}
	}
	for _, link := range l.links {
		if target, err := filepath.EvalSymlinks(link); err == nil && isTarget[target] {
			delete(l.sizes, link)
		}
	}
	l.paths = slices.DeleteFunc(l.paths, func(path string) bool { return !l.has(path) })
}

var unsupportedArchives = []string{".bz2", ".xz", ".lz4", ".deflate", ".zip", ".7z", ".rar", ".tar", ".tgz"}

var (
	// temporarySuffixes are the suffixes of editors' backups, and of files that are still being downloaded or copied.
	temporarySuffixes = []string{
		".tmp", ".temp", ".swp", ".swo", ".swx", ".bak", ".backup", ".old", ".orig", ".rej", ".save",
		".part", ".partial", ".filepart", ".crdownload", ".download", ".opdownload", ".aria2",
		".inprogress", "._copying_",
	}
	// folderSettings are the files that Windows leaves in folders.
	folderSettings = []string{"thumbs.db", "desktop.ini"}
)

func isTemporary(name string) bool {
	isBackup := strings.HasSuffix(name, "~")
	isAutosave := strings.HasPrefix(name, "#") && strings.HasSuffix(name, "#")
	isOfficeLock := strings.HasPrefix(name, "~$")
	return isBackup || isAutosave || isOfficeLock ||
		slices.Contains(temporarySuffixes, suffixOf(name)) || slices.Contains(folderSettings, strings.ToLower(name))
}

func suffixOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

// compareNaturally compares paths with each run of digits taken as a number, so that part-2 comes before part-10. It
// returns 0 only for identical paths.
func compareNaturally(a, b string) int {
	restA := a
	restB := b
	for restA != "" && restB != "" {
		digitsA := leadingDigits(restA)
		digitsB := leadingDigits(restB)
		if digitsA == "" || digitsB == "" {
			if restA[0] != restB[0] {
				return cmp.Compare(restA[0], restB[0])
			}
			restA = restA[1:]
			restB = restB[1:]
			continue
		}
		numberA := strings.TrimLeft(digitsA, "0")
		numberB := strings.TrimLeft(digitsB, "0")
		if numberA != numberB {
			return cmp.Or(cmp.Compare(len(numberA), len(numberB)), cmp.Compare(numberA, numberB))
		}
		restA = restA[len(digitsA):]
		restB = restB[len(digitsB):]
	}
	return cmp.Or(cmp.Compare(len(restA), len(restB)), cmp.Compare(a, b))
}

func leadingDigits(text string) string {
	end := 0
	for end < len(text) && '0' <= text[end] && text[end] <= '9' {
		end++
	}
	return text[:end]
}
