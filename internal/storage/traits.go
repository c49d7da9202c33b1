package storage

import "fmt"

// traits is what a kind of store says about itself, beyond the operations of Store. A Store without these methods,
// such as a test's wrapper, gets defaultTraits.
type traits interface {
	// parallelism returns how many small files are worth reading, and writing, at the same time.
	parallelism() (reads, writes int)
	// checkName implements CheckName.
	checkName(name string) error
	// checkPathLength implements CheckPathLength.
	checkPathLength(name string) error
	// locate implements Locate. It returns a nil store if this store cannot reach the location.
	locate(location string) (store Store, name string)
	// url implements URL.
	url(name string) string
}

var _, _ traits = (*local)(nil), (*s3Store)(nil)

func traitsOf(store Store) traits {
	if own, ok := store.(traits); ok {
		return own
	}
	return defaultTraits{store}
}

// defaultTraits does one thing at a time, accepts every name, and reaches no file outside the store.
type defaultTraits struct{ Store }

func (defaultTraits) parallelism() (reads, writes int) { return 1, 1 }
func (defaultTraits) checkName(string) error           { return nil }
func (defaultTraits) checkPathLength(string) error     { return nil }
func (defaultTraits) locate(string) (Store, string)    { return nil, "" }
func (d defaultTraits) url(name string) string         { return d.Location(name) }

// ReadsAtOnce returns how many small files are worth reading in parallel.
func ReadsAtOnce(store Store) int {
	reads, _ := traitsOf(store).parallelism()
	return reads
}

// WritesAtOnce returns how many small files are worth writing in parallel.
func WritesAtOnce(store Store) int {
	_, writes := traitsOf(store).parallelism()
	return writes
}

// CheckName fails if the store cannot hold a file or folder with this name. The name is one element of a path.
func CheckName(store Store, name string) error { return traitsOf(store).checkName(name) }

// CheckPathLength fails if a file's absolute path would be too long for the store.
func CheckPathLength(store Store, name string) error { return traitsOf(store).checkPathLength(name) }

// Locate resolves an absolute path or URL that a table in the store "from" refers to. An S3 store reaches every object
// in its own S3 bucket, and a local store reaches every local path.
func Locate(from Store, location string) (store Store, name string, err error) {
	store, name = traitsOf(from).locate(location)
	if store == nil {
		const format = "%s is not on the same file system or in the same bucket as %s"
		return nil, "", fmt.Errorf(format, location, from.Location("."))
	}
	return store, name, nil
}

// URL returns a file's location for use by other programs. Unlike Location, it keeps the scheme that the user wrote,
// because Hadoop understands s3a:// and not s3://.
func URL(store Store, name string) string { return traitsOf(store).url(name) }
