package demo

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	orderCount    = 20_000
	customerCount = 900
)

var (
	topics   = []string{"orders", "customers", "payments", "scans"}
	statuses = []string{"created", "paid", "packed", "shipped"}
	cities   = []string{"Hangzhou", "Lisbon", "Nairobi", "Oslo", "Quito"}
)

// eventSet holds the generated events of all topics.
type eventSet struct {
	// records is in the order in which the records are sent.
	records []*kgo.Record
	// paidCents is the sum of all payments.
	paidCents int
}

// record returns a record whose key is an id, and whose value is formatted from format and args.
func record(topic string, id int, format string, args ...any) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(id)), Value: fmt.Appendf(nil, format, args...)}
}

func orderEvent(id int, status string, ts int) *kgo.Record {
	return record("orders", id, `{"id":%d,"customer_id":%d,"status":%q,"ts":%d}`, id, customerOf(id), status, ts)
}

func customerOf(order int) int { return order * 37 % customerCount }

// customerChange returns a change to a customer as Debezium sends it. The operation is c to create, or u to update.
func customerChange(operation string, id int, name string) *kgo.Record {
	return record("customers", id, `{"op":%q,"after":{"id":%d,"name":%q}}`, operation, id, name)
}

// newEventSet generates the customers, and each order's changes of status, payments and parcel scans. It then shuffles
// all records, so that most of an order's events do not arrive in the sequence of their timestamps. The seed is fixed,
// so every run is the same.
func newEventSet() *eventSet {
	random := rand.New(rand.NewPCG(1, 1))
	s := &eventSet{}
	for id := range customerCount {
		s.records = append(s.records, customerChange("c", id, fmt.Sprint("customer ", id)))
	}
	for id := 1; id <= orderCount; id++ {
		// Each order gets through between one and four of the statuses.
		steps := 1 + (id+2)%len(statuses)
		for step := range steps {
			s.records = append(s.records, orderEvent(id, statuses[step], 100*(step+1)))
		}
		for part := range min(2, steps-1) {
			cents := 500 + random.IntN(9000)
			s.paidCents += cents
			const payment = `{"order_id":%d,"amount":%d.%02d,"ts":%d}`
			s.records = append(s.records, record("payments", id, payment, id, cents/100, cents%100, 150+10*part))
		}
		for scan := range 2 * max(0, steps-2) {
			city := cities[random.IntN(len(cities))]
			s.records = append(s.records,
				record("scans", id, `{"order_id":%d,"city":%q,"ts":%d}`, id, city, 310+50*scan))
		}
	}
	random.Shuffle(len(s.records), func(i, j int) { s.records[i], s.records[j] = s.records[j], s.records[i] })
	return s
}
