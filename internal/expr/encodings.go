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

var digests = map[string]func() hash.Hash{
	"MD5": md5.New, "SHA1": sha1.New, "SHA224": sha256.New224, "SHA256": sha256.New, "SHA384": sha512.New384, "SHA512": sha512.New,
}

func digest(newHash func() hash.Hash) func([]value.Value) value.Value {
	return func(a []value.Value) value.Value {
		h := newHash()
		h.Write(value.Bytes(a[0].S))
		return value.Text(hex.EncodeToString(h.Sum(nil)))
	}
}

func init() {
	for name, newHash := range digests {
		defineSimple(name, "text", stringType, digest(newHash))
		defineSimple(name, "bytes", stringType, digest(newHash))
	}
	defineSimple("PATH_TO_DESCRIPTOR", "text", bytesType, func(a []value.Value) value.Value { return value.BlobDescriptor(a[0].S, 0, -1) })
	define("SHA2", "text integer", func(c *call) *Expr {
		bits := c.constant(1).N
		newHash := digests["SHA"+strconv.FormatInt(bits, 10)]
		if newHash == nil || bits == 1 {
			c.Fail("give 224, 256, 384 or 512", "SHA2 has no length %d", bits)
		}
		return c.simple(stringType, digest(newHash))
	})
	define("ENCODE", "text text", func(c *call) *Expr { return c.recode(bytesType) })
	define("DECODE", "bytes text", func(c *call) *Expr { return c.recode(stringType) })
	defineSimple("PARSE_URL", "text text text?", stringType, parseURL)
	defineSimple("HASH_CODE", "text", intType, hashCode)
	for _, letter := range []string{"text", "bytes"} {
		defineSimple("TO_BASE64", letter, stringType, func(a []value.Value) value.Value {
			return value.Text(base64.StdEncoding.EncodeToString(value.Bytes(a[0].S)))
		})
	}
	decoder("FROM_BASE64", stringType, func(text string) (string, error) {
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		return value.View(data), err
	})
	defineSimple("HEX", "text", stringType, func(a []value.Value) value.Value {
		return value.Text(strings.ToUpper(hex.EncodeToString(value.Bytes(a[0].S))))
	})
	defineSimple("HEX", "integer", stringType, func(a []value.Value) value.Value {
		return value.Text(strings.ToUpper(strconv.FormatUint(uint64(a[0].N), 16)))
	})
	defineSimple("BIN", "integer", stringType, func(a []value.Value) value.Value { return value.Text(strconv.FormatUint(uint64(a[0].N), 2)) })
	decoder("UNHEX", bytesType, func(text string) (string, error) {
		data, err := hex.DecodeString(strings.Repeat("0", len(text)%2) + text)
		return value.View(data), err
	})
	asJava := strings.NewReplacer("%2A", "*", "~", "%7E")
	defineSimple("URL_ENCODE", "text", stringType, func(a []value.Value) value.Value { return value.Text(asJava.Replace(url.QueryEscape(a[0].S))) })
	decoder("URL_DECODE", stringType, url.QueryUnescape)
}

// decoder adds a function that undoes an encoding, and fails for text that is not in it.
func decoder(name string, result schema.Type, decode func(string) (string, error)) {
	define(name, "text", func(c *call) *Expr {
		return strictUnary(result, c.args[0], func(env *Env, v value.Value) value.Value {
			decoded, err := decode(v.S)
			if err == nil && result.Kind.IsText() && !utf8.ValidString(decoded) {
				err = errors.New("the result is not UTF-8")
			}
			if err != nil {
				return env.fail(c.Pos, "%s cannot read %s: %v; leave out such values with CASE or WHERE",
					name, value.Excerpt(v.S), err)
			}
			return value.Text(decoded)
		})
	})
}

// hashCode is the absolute value of Java's String.hashCode.
func hashCode(a []value.Value) value.Value {
	var sum int32
	for _, unit := range utf16.Encode([]rune(a[0].S)) {
		sum = 31*sum + int32(unit)
	}
	return value.Int(int64(max(sum, -sum)))
}

func (c *call) recode(t schema.Type) *Expr {
	if charset := c.constant(1).S; !strings.EqualFold(charset, "UTF-8") && !strings.EqualFold(charset, "UTF8") {
		c.Fail("use 'UTF-8'", "the character set %s is not supported", value.Excerpt(charset))
	}
	return c.cast(0, t)
}

// urlPattern takes a URL apart without decoding or checking it, as Java's URL does.
var urlPattern = regexp.MustCompile(`^(?s)(?P<PROTOCOL>[A-Za-z]+)://(?P<AUTHORITY>(?:(?P<USERINFO>[^/?#@]*)@)?` +
	`(?P<HOST>\[[^\]]*\]|[^/?#:]*)(?::\d*)?)(?P<FILE>(?P<PATH>/[^?#]*|)(?:\?(?P<QUERY>[^#]*))?)(?:#(?P<REF>.*))?$`)

func parseURL(a []value.Value) value.Value {
	part := extractGroup(urlPattern, []value.Value{a[0], {}, value.Int(int64(urlPattern.SubexpIndex(a[1].S)))})
	if len(a) == 2 {
		return part
	}
	for pair := range strings.SplitSeq(part.S, "&") {
		if text, found := strings.CutPrefix(pair, a[2].S+"="); found && a[1].S == "QUERY" {
			return value.Text(text)
		}
	}
	return value.Value{}
}
