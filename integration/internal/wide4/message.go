package wide4

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// epochMillis is the start of 2026.
const epochMillis = 1_767_225_600_000

var statuses = []string{"created", "paid", "packed", "shipped", "delivered", "returned", "cancelled", "on hold"}

// appendMessage appends the Kafka value of an event. Debezium messages use only the plain encodings that Flink can
// read.
func (s Shape) appendMessage(dst []byte, group int, e event) []byte {
	if !s.Debezium {
		return s.appendRow(dst, e.key, e.now)
	}
	operation := "c"
	dst = append(dst, `{"before":`...)
	if e.old.seq == 0 {
		dst = append(dst, "null"...)
	} else {
		dst = s.appendRow(dst, e.key, e.old)
		operation = "u"
	}
	return fmt.Appendf(s.appendRow(append(dst, `,"after":`...), e.key, e.now),
		`,"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":%d,"snapshot":"false",`+
			`"db":"shop","schema":"public","table":"t%d","txId":%d,"lsn":%d,"xmin":null},`+
			`"transaction":null,"op":%q,"ts_ms":%[1]d}`,
		epochMillis+e.now.seq/2, group, e.now.seq/20, 100*e.now.seq, operation)
}

func (s Shape) appendRow(dst []byte, key int, v version) []byte {
	var random rand.PCG
	dst = append(dst, `{"id":`...)
	if s.TextKeys {
		var id uuid.UUID
		random.Seed(2, uint64(key))
		binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(id[:0], random.Uint64()), random.Uint64())
		dst = strconv.AppendQuote(dst, id.String())
	} else {
		dst = strconv.AppendInt(dst, int64(key), 10)
	}
	if s.Daily {
		dst = append(appendPadded(append(dst, `,"dt":"2026-01-`...), uint64(1+key%days), 100), '"')
	}
	random.Seed(uint64(v.seq), uint64(key))
	for _, suffix := range s.suffixes() {
		dst = appendValues(dst, suffix, v, &random)
	}
	return append(dst, '}')
}

// appendValues appends one JSON member for each of valueColumns.
func appendValues(dst []byte, suffix string, v version, random *rand.PCG) []byte {
	member := func(name string) []byte {
		return append(append(append(append(dst, `,"`...), name...), suffix...), `":`...)
	}
	below := func(limit uint64) uint64 { return random.Uint64() % limit }
	dst = strconv.AppendInt(member("seq"), v.seq, 10)
	dst = strconv.AppendInt(member("qty"), int64(v.qty), 10)
	dst = strconv.AppendInt(member("hits"), int64(v.hits), 10)
	dst = strconv.AppendUint(member("ref"), below(1e12), 10)
	dst = appendPadded(append(strconv.AppendUint(member("score"), below(100), 10), '.'), below(1000), 1000)
	dst = appendPadded(append(strconv.AppendUint(member("amount"), below(1e5), 10), '.'), below(100), 100)
	dst = append(append(append(member("status"), '"'), statuses[below(uint64(len(statuses)))]...), '"')
	dst = append(strconv.AppendUint(append(member("name"), `"customer `...), below(1e6), 10), '"')
	token := binary.BigEndian.AppendUint64(make([]byte, 0, 8), random.Uint64())
	dst = append(hex.AppendEncode(append(member("token"), '"'), token), '"')
	seen := time.UnixMilli(epochMillis + v.seq).UTC()
	return append(seen.AppendFormat(append(member("seen"), '"'), "2006-01-02 15:04:05.000"), '"')
}

// appendPadded appends n with leading zeros. The limit is a power of ten above n: a limit of 1000 gives three digits.
func appendPadded(dst []byte, n, limit uint64) []byte {
	for limit /= 10; limit > 0; limit /= 10 {
		dst = append(dst, '0'+byte(n/limit%10))
	}
	return dst
}
