package source

import (
	"bytes"
	"encoding/binary"

	"github.com/pierrec/lz4/v4"
)

// A Kafka record batch that is compressed with LZ4 is one frame:
//
//	magic number (4 bytes)  flags  largest block size  [content size (8)]  header checksum (1)
//	for each block:  size (4)  data  [checksum (4)]
//	0 (4)  [content checksum (4)]
//
// The library's reader of frames holds two buffers of the largest block size, which is up to 4 MiB, and copies each
// block out of them. This file decodes the blocks straight into their place.

const (
	lz4Magic = "\x04\x22\x4d\x18"

	// lz4UsualFlags says that the frame has version 1, and that no block refers to an earlier one.
	lz4UsualFlags          = 0x60
	lz4BlockChecksumFlag   = 0x10
	lz4ContentSizeFlag     = 0x08
	lz4ContentChecksumFlag = 0x04
	lz4OptionalFlags       = lz4BlockChecksumFlag | lz4ContentSizeFlag | lz4ContentChecksumFlag

	// lz4StoredBit is set in the size of a block that is not compressed.
	lz4StoredBit = 1 << 31
	// lz4ContentBytesMax is the size beyond which a frame is left to the library, which has a limit of its own.
	lz4ContentBytesMax = 256 << 20
)

// appendLZ4Frame appends a frame's content to dst, which comes from bytePool. It reports false if the frame is damaged
// or of an unusual kind. It skips the frame's checksums, since the client has verified that of the whole batch.
func appendLZ4Frame(dst, frame []byte) (content []byte, isDecoded bool) {
	rest, hasMagic := bytes.CutPrefix(frame, []byte(lz4Magic))
	if !hasMagic || len(rest) < 2 || rest[0]&^lz4OptionalFlags != lz4UsualFlags {
		return nil, false
	}
	flags := rest[0]
	optionalBytes := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	blockBytesMax := 1 << (8 + 2*(rest[1]>>4&7))
	at := 3 + optionalBytes(lz4ContentSizeFlag, 8)
	for at+4 <= len(rest) && len(dst) < lz4ContentBytesMax {
		size := binary.LittleEndian.Uint32(rest[at:])
		at += 4
		if size == 0 {
			return dst, at+optionalBytes(lz4ContentChecksumFlag, 4) == len(rest)
		}
		blockBytes := int(size &^ lz4StoredBit)
		if blockBytes > len(rest)-at {
			break
		}
		block := rest[at:][:blockBytes]
		at += blockBytes + optionalBytes(lz4BlockChecksumFlag, 4)
		if size&lz4StoredBit != 0 {
			dst = append(dst, block...)
			continue
		}
		dst, isDecoded = appendLZ4Block(dst, block, blockBytesMax)
		if !isDecoded {
			break
		}
	}
	return nil, false
}

// appendLZ4Block appends a block's content to dst. A block does not give the size of its content, so the room is
// doubled until the content fits.
func appendLZ4Block(dst, block []byte, blockBytesMax int) (content []byte, isDecoded bool) {
	for {
		room := dst[len(dst):cap(dst)]
		// The library crashes if it is given no room at all.
		if len(room) > 0 {
			size, err := lz4.UncompressBlock(block, room)
			if err == nil {
				return dst[:len(dst)+size], true
			}
		}
		if len(room) >= blockBytesMax {
			return nil, false
		}
		larger := append(bytePool.Get(2*cap(dst) + len(block))[:0], dst...)
		bytePool.Put(dst)
		dst = larger
	}
}
