package paimon

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/twmb/avro/ocf"
)

// The library is the reference for merger's own reader of Avro blocks.
func FuzzParseRecords(f *testing.F) {
	var data bytes.Buffer
	w, err := ocf.NewWriter(&data, manifestListSchema, ocf.WithCodec(manifestCodec), ocf.WithBlockCount(2))
	for i := range int64(3) {
		err = errors.Join(err, w.Encode(&manifestFile{Name: "manifest", Size: i}))
	}
	if err := errors.Join(err, w.Close()); err != nil {
		f.Fatal(err)
	}
	f.Add(data.Bytes())
	f.Add(data.Bytes()[:data.Len()-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := parseRecords[manifestFile](data, manifestListSchema)
		want, libraryErr := parseWithLibrary[manifestFile](data, manifestListSchema)
		if err != nil {
			return
		}
		if errors.Is(libraryErr, io.ErrUnexpectedEOF) || (libraryErr == nil && !reflect.DeepEqual(got.records, want)) {
			t.Errorf("got %v, and the library %v, %v", got, want, libraryErr)
		}
	})
}
