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

// utf8BOM is the byte-order mark in UTF-8.
var utf8BOM = []byte("\xef\xbb\xbf")

// decompressors maps a file's suffix to the function that decompresses it.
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

// textFile reads a file as UTF-8, decompressing it and converting it from UTF-16 if necessary. A position, which
// records how far a table has read a file, holds the length and the hash of this text and not of the bytes on disk. So
// a position stays valid when its file is later compressed.
type textFile struct {
	file *os.File
	info fs.FileInfo
	// archive is the decompressor. It is nil unless the file is compressed.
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
			return nil, errors.Join(archiveError(path, err), file.Close())
		}
		t.text = t.archive
	}
	buffered := bufio.NewReaderSize(t.text, int(min(t.info.Size(), 256<<10)))
	t.text = buffered
	start, err := buffered.Peek(len(utf8BOM))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(t.explain(err), t.Close())
	}
	// BOMOverride converts UTF-16. It would also strip a UTF-8 byte-order mark. That mark must stay, because the
	// lengths and hashes in stored positions include it.
	if !bytes.Equal(start, utf8BOM) {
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
		return archiveError(t.file.Name(), err)
	}
	return err
}

func (t *textFile) Close() error {
	if t.archive != nil {
		_ = t.archive.Close() // A decompressor's Close only repeats the error of an earlier Read.
	}
	return t.file.Close()
}

// archiveError reports a compressed file that cannot be decompressed. It does not wrap the cause on purpose: that may
// be io.EOF or io.ErrUnexpectedEOF, which callers would take for the normal end of the text.
func archiveError(path string, cause error) error {
	return fmt.Errorf("%s is cut short, damaged, or not the archive that its suffix says (%s); "+
		"copy it again, or correct its name", path, cause.Error())
}

// checkArchive decompresses a whole file to verify its checksum. The checksum is at the end, and no line of the file
// may reach a table before the checksum has been verified. A file that is not compressed is not read.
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
