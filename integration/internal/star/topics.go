package star

import (
	"context"
	"fmt"
	"time"

	"merger/integration/internal/topics"
)

var tableNames = []string{orders: "orders", customers: "customers", products: "products", payments: "payments"}

// Topics sends a stream to a cluster of one broker.
type Topics struct {
	*topics.Topics
	*Stream
}

// OpenTopics creates the topics PREFIX-orders, PREFIX-customers and so on. The caller must close the result.
func OpenTopics(ctx context.Context, brokers, prefix string, stream *Stream) (*Topics, error) {
	opened, err := topics.Open(ctx, brokers, prefix, tableNames, messages{stream})
	return &Topics{opened, stream}, err
}

// messages is a Stream as a topics.Stream.
type messages struct{ *Stream }

func (m messages) Next() (topic, key int, c change) {
	topic, c = m.next()
	return topic, c.id, c
}

// epochMillis is the time of the first change, and the lowest time in a row.
const epochMillis = 1_750_000_000_000

func (messages) AppendMessage(dst []byte, table int, c change) []byte {
	op := "u"
	if !c.before.exists() {
		op = "c"
	} else if !c.after.exists() {
		op = "d"
	}
	dst = appendRow(append(dst, `{"before":`...), table, c.id, c.before)
	dst = appendRow(append(dst, `,"after":`...), table, c.id, c.after)
	return fmt.Appendf(dst, `,"op":"%s","ts_ms":%d}`, op, epochMillis+c.number)
}

var statuses = []string{"new", "confirmed", "picked", "dispatched", "arrived", "refunded"}

func appendRow(dst []byte, table, id int, r row) []byte {
	if !r.exists() {
		return append(dst, "null"...)
	}
	dst = fmt.Appendf(dst, `{"id":%d,`, id)
	switch table {
	case customers:
		const format = `"name":"customer %d","email":"%08x@example.org","city":"city %d","tier":%d}`
		return fmt.Appendf(dst, format, r.parent, r.token, r.other, r.amount)
	case products:
		const format = `"title":"article %08x","category":"category %d","cents":%d}`
		return fmt.Appendf(dst, format, r.token, r.parent, r.amount)
	case orders:
		const format = `"customer_id":%d,"product_id":%d,"qty":%d,"status":"%s","note":"%08x","placed":"`
		dst = fmt.Appendf(dst, format, r.parent, r.other, r.amount, statuses[int(r.amount)%len(statuses)], r.token)
	default:
		dst = fmt.Appendf(dst, `"order_id":%d,"cents":%d,"paid":"`, r.parent, r.amount)
	}
	at := time.UnixMilli(epochMillis + int64(r.token)).UTC()
	return append(at.AppendFormat(dst, time.DateTime+".000"), `"}`...)
}
