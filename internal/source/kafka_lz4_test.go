package source

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

func lz4Frame(t testing.TB, content []byte, options ...lz4.Option) []byte {
	var frame bytes.Buffer
	w := lz4.NewWriter(&frame)
	if err := w.Apply(options...); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Write(content); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return frame.Bytes()
}

// The content has a stretch that compresses extremely well, one that does not compress, and one of usual text.
func TestLZ4FramesAreDecodedWithEveryOption(t *testing.T) {
	noise := make([]byte, 150_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	content := append(make([]byte, 300_000), noise...)
	for i := range 20_000 {
		content = fmt.Appendf(content, `{"id":%d}`, i*i)
	}
	for choices := range 16 {
		frame := lz4Frame(t, content,
			lz4.BlockSizeOption([]lz4.BlockSize{lz4.Block64Kb, lz4.Block4Mb}[choices&1]),
			lz4.BlockChecksumOption(choices&2 != 0),
			lz4.ChecksumOption(choices&4 != 0),
			lz4.SizeOption(uint64(len(content)*(choices>>3))))
		if got, isDecoded := appendLZ4Frame(nil, frame); !isDecoded || !bytes.Equal(got, content) {
			t.Errorf("options %04b: got %d bytes and %t, want %d bytes", choices, len(got), isDecoded, len(content))
		}
		if _, isDecoded := appendLZ4Frame(nil, frame[:len(frame)-1]); isDecoded {
			t.Errorf("options %04b: a frame that is cut short has been decoded", choices)
		}
	}
}

func TestTwoLZ4FramesAreLeftToTheLibrary(t *testing.T) {
	frames := append(lz4Frame(t, []byte("one")), lz4Frame(t, []byte("two"))...)
	if got, err := newFetchPool().Decompress(frames, kgo.CodecLz4); string(got) != "onetwo" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func FuzzLZ4Frame(f *testing.F) {
	f.Add(lz4Frame(f, bytes.Repeat([]byte("some text "), 30), lz4.ChecksumOption(false)))
	f.Add(lz4Frame(f, []byte("x"), lz4.BlockChecksumOption(true), lz4.SizeOption(1)))
	library := kgo.DefaultDecompressor()
	f.Fuzz(func(t *testing.T, frame []byte) {
		got, isDecoded := appendLZ4Frame(nil, frame)
		want, err := library.Decompress(frame, kgo.CodecLz4)
		if isDecoded && err == nil && !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
