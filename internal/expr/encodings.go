package expr

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"merger/internal/value"
	"merger/schema"
)

// This file defines the hash functions, the encodings such as Base64, and the functions of URLs.

var hashFunctions = map[string]func() hash.Hash{
	"MD5": md5.New, "SHA1": sha1.New,
	"SHA224": sha256.New224, "SHA256": sha256.New, "SHA384": sha512.New384, "SHA512": sha512.New,
}

func init() {
	for _, input := range []string{"text", "bytes"} {
		for name, newHash := range hashFunctions {
			defineSimple(name, input, stringType, hexDigest(newHash))
		}
		defineSimple("TO_BASE64", input, stringType, func(args []value.Value) value.Value {
			return value.Text(base64.StdEncoding.EncodeToString(value.Bytes(args[0].S)))
		})
	}
	define("SHA2", "text integer", compileSHA2)
	defineSimple("HASH_CODE", "text", intType, javaHashCode)

	define("ENCODE", "text text", func(c *call) *Expr { return c.convertUTF8(bytesType) })
	define("DECODE", "bytes text", func(c *call) *Expr { return c.convertUTF8(stringType) })
	defineDecoder("FROM_BASE64", stringType, func(text string) (string, error) {
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		return value.View(data), err
	})
	defineTextMapping("HEX", func(text string) string { return strings.ToUpper(hex.EncodeToString(value.Bytes(text))) })
	defineSimple("HEX", "integer", stringType, func(args []value.Value) value.Value {
		return value.Text(strings.ToUpper(strconv.FormatUint(uint64(args[0].N), 16)))
	})
	defineSimple("BIN", "integer", stringType, func(args []value.Value) value.Value {
		return value.Text(strconv.FormatUint(uint64(args[0].N), 2))
	})
	defineDecoder("UNHEX", bytesType, func(text string) (string, error) {
		padded := strings.Repeat("0", len(text)%2) + text
		data, err := hex.DecodeString(padded)
		return value.View(data), err
	})

	// Java's URLEncoder differs from Go's QueryEscape in two characters.
	toJavaEscapes := strings.NewReplacer("%2A", "*", "~", "%7E")
	defineTextMapping("URL_ENCODE", func(text string) string { return toJavaEscapes.Replace(url.QueryEscape(text)) })
	defineDecoder("URL_DECODE", stringType, url.QueryUnescape)
	defineSimple("PARSE_URL", "text text text?", stringType, parseURL)
	defineSimple("PATH_TO_DESCRIPTOR", "text", bytesType, func(args []value.Value) value.Value {
		return value.BlobDescriptor(args[0].S, 0, -1)
	})
}

// hexDigest returns the body of a function that hashes its first argument and returns the digest in hexadecimal.
func hexDigest(newHash func() hash.Hash) func([]value.Value) value.Value {
	return func(args []value.Value) value.Value {
		h := newHash()
		h.Write(value.Bytes(args[0].S))
		return value.Text(hex.EncodeToString(h.Sum(nil)))
	}
}

// compileSHA2 compiles SHA2(text, bits).
func compileSHA2(c *call) *Expr {
	bits := c.constant(1).N
	newHash := hashFunctions["SHA"+strconv.FormatInt(bits, 10)]
	if newHash == nil || bits == 1 { // SHA1 is not of the SHA-2 family.
		c.Fail("give 224, 256, 384 or 512", "SHA2 has no length %d", bits)
	}
	return c.simple(stringType, hexDigest(newHash))
}

// javaHashCode returns the absolute value of Java's String.hashCode, as Flink's HASH_CODE does.
func javaHashCode(args []value.Value) value.Value {
	var code int32
	for _, codeUnit := range utf16.Encode([]rune(args[0].S)) {
		code = 31*code + int32(codeUnit)
	}
	return value.Int(int64(max(code, -code)))
}

// convertUTF8 compiles ENCODE(text, charset) or DECODE(bytes, charset). Text is held as UTF-8, so each is a cast.
func (c *call) convertUTF8(result schema.Type) *Expr {
	charset := c.constant(1).S
	if !strings.EqualFold(charset, "UTF-8") && !strings.EqualFold(charset, "UTF8") {
		c.Fail("use 'UTF-8'", "the character set %s is not supported", value.Excerpt(charset))
	}
	return c.cast(0, result)
}

// defineDecoder adds a function that decodes a text, and fails if the text is not validly encoded.
func defineDecoder(name string, result schema.Type, decode func(string) (string, error)) {
	define(name, "text", func(c *call) *Expr {
		return strictUnary(result, c.args[0], func(env *Env, encoded value.Value) value.Value {
			decoded, err := decode(encoded.S)
			if err == nil && result.Kind.IsText() && !utf8.ValidString(decoded) {
				err = errors.New("the result is not UTF-8")
			}
			if err != nil {
				return env.fail(c.Pos, "%s cannot read %s: %v; leave out such values with CASE or WHERE",
					name, value.Excerpt(encoded.S), err)
			}
			return value.Text(decoded)
		})
	})
}

// urlPattern splits a URL without decoding or validating it, as Java's URL class does. The names of the capturing
// groups are the values that the second argument of PARSE_URL can have.
var urlPattern = regexp.MustCompile(`^(?s)(?P<PROTOCOL>[A-Za-z]+)://` +
	`(?P<AUTHORITY>(?:(?P<USERINFO>[^/?#@]*)@)?(?P<HOST>\[[^\]]*\]|[^/?#:]*)(?::\d*)?)` +
	`(?P<FILE>(?P<PATH>/[^?#]*|)(?:\?(?P<QUERY>[^#]*))?)` +
	`(?:#(?P<REF>.*))?$`)

// parseURL is PARSE_URL(url, component), or PARSE_URL(url, 'QUERY', key) for the value of one query parameter.
func parseURL(args []value.Value) value.Value {
	text := args[0].S
	name := args[1].S
	component := capturedText(text, urlPattern.FindStringSubmatchIndex(text), int64(urlPattern.SubexpIndex(name)))
	if len(args) == 2 {
		return component
	}
	if name != "QUERY" {
		return value.Value{}
	}
	for parameter := range strings.SplitSeq(component.S, "&") {
		if parameterValue, found := strings.CutPrefix(parameter, args[2].S+"="); found {
			return value.Text(parameterValue)
		}
	}
	return value.Value{}
}
