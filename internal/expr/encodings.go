package expr

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf16"

	"merger/internal/value"
)

func init() {
	for name, newHash := range map[string]func() hash.Hash{
		"MD5": md5.New, "SHA1": sha1.New, "SHA224": sha256.New224, "SHA256": sha256.New, "SHA384": sha512.New384, "SHA512": sha512.New,
	} {
		plain(name, "s", stringType, func(a []value.Value) value.Value {
			h := newHash()
			h.Write(value.Bytes(a[0].S))
			return value.Text(hex.EncodeToString(h.Sum(nil)))
		})
	}
	plain("HASH_CODE", "s", intType, hashCode)
	for _, letter := range []string{"s", "y"} {
		plain("TO_BASE64", letter, stringType, func(a []value.Value) value.Value {
			return value.Text(base64.StdEncoding.EncodeToString(value.Bytes(a[0].S)))
		})
	}
	define("FROM_BASE64", "s", func(c *call) *Expr {
		return mapped(stringType, c.args[0], func(env *Env, v value.Value) value.Value {
			data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(v.S, "="))
			if err != nil {
				return env.fail(c.Pos, "%s is not base64; filter such records with WHERE", value.Excerpt(v.S))
			}
			return value.Text(decodeUTF8(value.View(data)))
		})
	})
	plain("HEX", "s", stringType, func(a []value.Value) value.Value {
		return value.Text(strings.ToUpper(hex.EncodeToString(value.Bytes(a[0].S))))
	})
	plain("HEX", "i", stringType, func(a []value.Value) value.Value {
		return value.Text(strings.ToUpper(strconv.FormatUint(uint64(a[0].N), 16)))
	})
	plain("BIN", "i", stringType, func(a []value.Value) value.Value { return value.Text(strconv.FormatUint(uint64(a[0].N), 2)) })
	plain("UNHEX", "s", bytesType, func(a []value.Value) value.Value {
		data, err := hex.DecodeString(strings.Repeat("0", len(a[0].S)%2) + a[0].S)
		return nullUnless(value.Text(string(data)), err == nil)
	})
	asJava := strings.NewReplacer("%2A", "*", "~", "%7E")
	plain("URL_ENCODE", "s", stringType, func(a []value.Value) value.Value { return value.Text(asJava.Replace(url.QueryEscape(a[0].S))) })
	plain("URL_DECODE", "s", stringType, func(a []value.Value) value.Value {
		text, err := url.QueryUnescape(a[0].S)
		return nullUnless(value.Text(decodeUTF8(text)), err == nil)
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
