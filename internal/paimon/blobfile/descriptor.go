package blobfile

import (
	"fmt"
	"io"

	"merger/internal/paimon/wire"
	"merger/internal/value"
)

// Descriptor stands for a blob without holding its bytes. It points to a range of a file.
type Descriptor struct {
	URI    string
	Offset int64
	// Length is negative if the blob extends to the end of the file.
	Length int64
}

// Value returns the descriptor in Paimon's encoding, which can be stored in a BLOB column.
func (d Descriptor) Value() value.Value { return value.BlobDescriptor(d.URI, d.Offset, d.Length) }

// ParseDescriptor decodes a descriptor. It returns false if the bytes are not a descriptor, but an ordinary blob.
func ParseDescriptor(data string) (Descriptor, bool) {
	c := wire.Cursor{Rest: value.Bytes(data)}
	if string(c.Take(int64(len(value.BlobDescriptorMagic)))) != value.BlobDescriptorMagic {
		return Descriptor{}, false
	}
	var d Descriptor
	uriLength := c.Int(4)
	d.URI = string(c.Take(uriLength))
	d.Offset = c.Int(8)
	d.Length = c.Int(8)
	return d, !c.Failed && len(c.Rest) == 0
}

// Open returns the file that the descriptor points into, and a reader of the blob's range in that file.
func (d Descriptor) Open(open Opener) (wire.File, *io.SectionReader, error) {
	file, err := open(d.URI)
	if err != nil {
		return nil, nil, err
	}
	if d.Length < 0 {
		d.Length = file.Size() - d.Offset
	}
	if d.Offset < 0 || d.Offset > file.Size() || d.Length > file.Size()-d.Offset {
		return nil, nil, fmt.Errorf("a blob's descriptor names %d bytes at offset %d of %s, which has %d bytes",
			d.Length, d.Offset, d.URI, file.Size())
	}
	return file, io.NewSectionReader(file, d.Offset, d.Length), nil
}
