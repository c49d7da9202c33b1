package storage

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// spoolMemoryBytes is the most that a spool holds in memory.
const spoolMemoryBytes = 256 << 10

// spool is the local copy of an S3 object. It is in memory while it is small, and in a temporary file after that, so a
// large object takes next to no memory. Once the spool is in a file, one goroutine may read the bytes written so far
// while another goroutine appends.
type spool struct {
	memory []byte
	file   *os.File
}

func (s *spool) WriteAt(p []byte, at int64) (int, error) {
	if s.file == nil && at == int64(len(s.memory)) && len(s.memory)+len(p) <= spoolMemoryBytes {
		s.memory = append(s.memory, p...)
		return len(p), nil
	}
	if s.file == nil {
		if err := s.spill(); err != nil {
			return 0, spoolError(err)
		}
	}
	n, err := s.file.WriteAt(p, at)
	return n, spoolError(err)
}

// spill moves the spool from memory to a temporary file.
func (s *spool) spill() (err error) {
	s.file, err = os.CreateTemp("", "merger-spool-")
	if err != nil {
		return err
	}
	_, err = s.file.WriteAt(s.memory, 0)
	s.memory = nil
	// An unlinked file disappears with the process, even if the process is killed.
	unlinkErr := os.Remove(s.file.Name())
	return errors.Join(err, unlinkErr)
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	const format = "S3 objects pass through the folder %s; make room there, or set TMPDIR to another: %w"
	return fmt.Errorf(format, os.TempDir(), err)
}

func (s *spool) ReadAt(p []byte, at int64) (n int, err error) {
	if s.file != nil {
		return s.file.ReadAt(p, at)
	}
	n = copy(p, s.memory[min(at, int64(len(s.memory))):])
	if n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (s *spool) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}
