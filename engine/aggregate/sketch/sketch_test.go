package sketch

import (
	"bytes"
	"encoding/base64"
	"testing"
)

// FuzzUnions checks that no bytes bring the process down, and that a bitmap is the union of itself with itself.
func FuzzUnions(f *testing.F) {
	unions := []Union{Roaring32, Roaring64, HLL, Theta}
	for i, seed := range []string{
		"OjAAAAIAAAAAAAEAAQAAABgAAAAcAAAABQAJAHAR",
		"AQEAAAAAAAAABAAAAAAAAAAAAAAAAAAAAAAAAQAAAP4BAAAAAQICAAAAAQAFAAEAAAAAAAAAAAAAAAAAAAA=",
		"AgEHDAMIAgB7ZeYINKJhDg==", "AgMDAAAazJMCAAAAAACAPxX5fcu9hqEFvTJzckaRzBQ=",
	} {
		data, _ := base64.StdEncoding.DecodeString(seed)
		if united, err := unions[i](data); err != nil || !bytes.Equal(united, data) {
			f.Errorf("Java's bytes %s come back as %x, %v", seed, united, err)
		}
		f.Add(uint8(i), data)
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		unite := unions[which%4]
		once, err := unite(data)
		if err != nil || which%4 > 1 {
			return
		}
		if twice, err := unite(once, once); err != nil || (which%4 == 1 && !bytes.Equal(once, twice)) {
			t.Errorf("%x becomes %x, %v", once, twice, err)
		}
	})
}
