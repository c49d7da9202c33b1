package decode

import "testing"

// FuzzLayout checks that a file's head and each of its records end at a line break, and that the decoder accepts the
// header that the layout has found.
func FuzzLayout(f *testing.F) {
	f.Add([]byte("Title\n\nsep=;\nB; x; a\n\"p\nq\"; ; 1\n"))
	f.Add([]byte("[\n  {\n    \"a\": \"\\\"]\"\n  },\n  {\"a\": [\n1]}]\n"))
	var formats []*Format
	for _, v := range []formatCase{
		{"csv", "a INT, b STRING", ""},
		{"csv", "a STRING", `escape-character=\ allow-comments=true`},
		{"json", "a INT", ""},
	} {
		built, _ := buildFormat(f, v.format, v.columns, v.options)
		formats = append(formats, built)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, built := range formats {
			layout, err := built.Layout(text, '\n')
			if err != nil {
				continue
			}
			if head := layout.HeadBytes; head > 0 && head < len(text) && text[head-1] != '\n' {
				t.Fatalf("the head ends at %d, inside a line", head)
			}
			if decoder, is := built.NewDecoder(silentHooks).(FileDecoder); is {
				if err := decoder.UseHeader(layout.Header); err != nil {
					t.Fatalf("the header %s is refused: %v", layout.Header, err)
				}
			}
			rest := text[layout.HeadBytes:]
			for end := layout.Frame(rest, '\n'); end >= 0; end = layout.Frame(rest, '\n') {
				if rest[end] != '\n' {
					t.Fatalf("a record ends at %q, which is no line break", rest[end])
				}
				if layout.Trim != nil {
					layout.Trim(rest[:end])
				}
				rest = rest[end+1:]
			}
		}
	})
}
