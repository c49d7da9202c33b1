package decode

import "testing"

// Skipping takes the fast path, and copying does not. Both must end at the same byte, or both must fail.
func FuzzSkipAgreesWithCopy(f *testing.F) {
	for _, member := range []string{
		`"a":1`, `"a":-0.50`, `"a":01`, `"a":1.`, `"a":-`, `"a":1e5`, `"a":12345678901234567890`, `"a":null`, `"a":nul`,
		`"a":nulll`, `"a":"text of some length"`, `"a":"\""`, `"é":"é"`, "\"a\":\"\xff\"", `"a": 1`, `"a":{"b":[1]}`,
		`"a":1,`, `"a"1`, `"a":true`,
	} {
		f.Add(`{` + member + `}        `)
		f.Add(`{"first":0,` + member + `,"last":"x"}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		skipping := scanner{data: []byte(text)}
		copying := scanner{data: []byte(text)}
		skipping.skip()
		copying.compact([]byte{}, 0)
		if (skipping.err == nil) != (copying.err == nil) || (skipping.err == nil && skipping.at != copying.at) {
			t.Errorf("%q is skipped to %d (%v), but copied to %d (%v)",
				text, skipping.at, skipping.err, copying.at, copying.err)
		}
	})
}
