package demo

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const orders = 20_000

var (
	topics   = []string{"orders", "payments", "scans"}
	statuses = []string{"created", "paid", "packed", "shipped"}
	cities   = []string{"Hangzhou", "Lisbon", "Nairobi", "Oslo", "Quito"}
)

// story is the events of the three streams, in the order in which they are sent.
type story struct {
	records []*kgo.Record
	// cents is what the positive payments add up to.
	cents int
}

func record(topic string, id int, format string, args ...any) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(id)), Value: fmt.Appendf(nil, format, args...)}
}

func orderEvent(id int, status string, ts int) *kgo.Record {
	return record("orders", id, `{"id":%d,"customer":"customer %d","status":%q,"ts":%d}`, id, 100+id*37%900, status, ts)
}

// newStory shuffles everything, so most events of an order arrive out of turn.
func newStory() *story {
	random := rand.New(rand.NewPCG(1, 1))
	s := &story{}
	for id := 1; id <= orders; id++ {
		steps := 1 + (id+2)%len(statuses)
		for step := range steps {
			s.records = append(s.records, orderEvent(id, statuses[step], 100*(step+1)))
		}
		for part := range min(2, steps-1) {
			cents := 500 + random.IntN(9000)
			s.cents += cents
			s.records = append(s.records,
				record("payments", id, `{"order_id":%d,"amount":%d.%02d,"ts":%d}`, id, cents/100, cents%100, 150+10*part))
		}
		for scan := range 2 * max(0, steps-2) {
			s.records = append(s.records,
				record("scans", id, `{"order_id":%d,"city":%q,"ts":%d}`, id, cities[random.IntN(len(cities))], 310+50*scan))
		}
	}
	random.Shuffle(len(s.records), func(i, j int) { s.records[i], s.records[j] = s.records[j], s.records[i] })
	return s
}
