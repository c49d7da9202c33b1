package value

import "encoding/binary"

// BlobDescriptorMagic starts every blob descriptor: the format's version, and Paimon's magic number.
const BlobDescriptorMagic = "\x02CSEDBOLB"

// BlobDescriptor returns Paimon's serialised BlobDescriptor, a BYTES value that refers to a range of bytes in a file.
// A negative length means up to the end of the file.
func BlobDescriptor(uri string, offset, length int64) Value {
	data := binary.LittleEndian.AppendUint32([]byte(BlobDescriptorMagic), uint32(len(uri)))
	data = append(data, uri...)
	data = binary.LittleEndian.AppendUint64(data, uint64(offset))
	data = binary.LittleEndian.AppendUint64(data, uint64(length))
	return Text(View(data))
}
