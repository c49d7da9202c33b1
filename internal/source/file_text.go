package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var utf8Mark = []byte("\xef\xbb\xbf")

// decompressors are found by a file's suffix.
var decompressors = map[string]func(io.Reader) (io.ReadCloser, error){
	".gz": openGzip, ".gzip": openGzip, ".zst": openZstd, ".zstd": openZstd,
}

func openGzip(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }

func openZstd(r io.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

// textFile gives a file's text as UTF-8. Positions count and hash these bytes, so they outlast a file's compression.
type textFile struct {
	file *os.File
	info fs.FileInfo
	// archive is nil unless the file is compressed.
	archive io.ReadCloser
	text    io.Reader
}

func openText(path string) (*textFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	t := &textFile{file: file, text: file}
	t.info, err = file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if decompress := decompressors[suffixOf(path)]; decompress != nil {
		t.archive, err = decompress(file)
		if err != nil {
			return nil, errors.Join(errArchive(path, err), file.Close())
		}
		t.text = t.archive
	}
	buffered := bufio.NewReaderSize(t.text, int(min(t.info.Size(), 256<<10)))
	t.text = buffered
	// BOMOverride would drop the mark of UTF-8, which stored positions count.
	if start, err := buffered.Peek(len(utf8Mark)); err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(t.explain(err), t.Close())
	} else if !bytes.Equal(start, utf8Mark) {
		t.text = transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	return t, nil
}

func (t *textFile) Read(into []byte) (int, error) {
	n, err := t.text.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = t.explain(err)
	}
	return n, err
}

func (t *textFile) explain(err error) error {
	if t.archive != nil {
		return errArchive(t.file.Name(), err)
	}
	return err
}

func (t *textFile) Close() error {
	if t.archive != nil {
		_ = t.archive.Close() // It only repeats the error of a read.
	}
	return t.file.Close()
}

// errArchive does not wrap its cause, which may be io.EOF or io.ErrUnexpectedEOF and would pass for the end of the
// text.
func errArchive(path string, cause error) error {
	return fmt.Errorf("%s is cut short, damaged, or not the archive that its suffix says (%s); "+
		"copy it again, or correct its name", path, cause.Error())
}

// checkArchive reads a compressed file to its end. The checksum is there, and no record may be trusted before it.
func checkArchive(path string) error {
	if decompressors[suffixOf(path)] == nil {
		return nil
	}
	text, err := openText(path)
	if err != nil {
		return err
	}
	defer text.Close()
	_, err = io.Copy(io.Discard, text)
	return err
}
