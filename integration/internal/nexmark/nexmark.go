// Package nexmark generates the events of an auction site, and jobs for four queries of the Nexmark benchmark.
//
// It follows Nexmark's model: of 50 events, one is a person, three are auctions and the rest are bids, and their
// messages have some 200, 500 and 100 bytes of values. Half of the bids go to a hot auction, and the others to one of
// the hundred newest. Unlike in Nexmark, each kind of event has a topic of its own, and a bid has an id, so that every
// result has a key. No two events have the same time, so no result depends on the order of arrival.
package nexmark

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"merger/integration/internal/topics"
)

// The kinds of event, which are also the indexes of their topics.
const (
	person = iota
	auction
	bid
)

var topicNames = []string{person: "person", auction: "auction", bid: "bid"}

const (
	// A round has one person, then some auctions, and then bids.
	eventsPerRound   = 50
	auctionsPerRound = 3
	// An event picks among this many of the newest auctions and persons.
	openAuctions, activePersons = 100, 1000
	// hotSpan is the distance between the ids of hot auctions, and of hot persons.
	hotSpan = 100
)

// Produce creates the topics PREFIX-person, PREFIX-auction and PREFIX-bid, and fills them with events.
func Produce(ctx context.Context, brokers, prefix string, events int) error {
	t, err := topics.Open(ctx, brokers, prefix, topicNames, &stream{})
	if err != nil {
		return err
	}
	defer t.Close()
	return t.Fill(ctx, events)
}

// stream is a topics.Stream. An event is its number, from which all its values are derived.
type stream struct{ drawn int }

func (s *stream) Next() (topic, key, number int) {
	number = s.drawn
	s.drawn++
	switch place := number % eventsPerRound; {
	case place == 0:
		return person, number, number
	case place <= auctionsPerRound:
		return auction, number, number
	}
	return bid, number, number
}

var (
	states = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	cities = []string{"Phoenix", "Los Angeles", "San Francisco", "Boise", "Portland", "Bend", "Seattle", "Cheyenne"}
)

func (*stream) AppendMessage(dst []byte, topic, number int) []byte {
	d := dice{rand.New(rand.NewPCG(uint64(number), 3))}
	round := number / eventsPerRound
	switch topic {
	case person:
		return fmt.Appendf(dst,
			`{"id":%d,"name":%q,"email":"%s@example.org","card":"%016d","city":%q,"state":%q,"created":%q,"extra":%q}`,
			round, d.text(12), d.text(8), d.Int64N(1e16), cities[d.IntN(len(cities))], states[d.IntN(len(states))],
			timeOf(number), d.text(130))
	case auction:
		const categoryMin, categories = 10, 5
		const lifetimeMax = 2 * openAuctions * eventsPerRound / auctionsPerRound
		initial := d.price()
		return fmt.Appendf(dst, `{"id":%d,"item":%q,"description":%q,"initial_bid":%d,"reserve":%d,`+
			`"created":%q,"expires":%q,"seller":%d,"category":%d,"extra":%q}`,
			round*auctionsPerRound+number%eventsPerRound-1, d.text(12), d.text(50), initial, initial+d.price(),
			timeOf(number), timeOf(number+1+d.IntN(lifetimeMax)), d.recent(round, activePersons, 0.75),
			categoryMin+d.IntN(categories), d.text(380))
	}
	newestAuction := (round+1)*auctionsPerRound - 1
	return fmt.Appendf(dst,
		`{"id":%d,"auction":%d,"bidder":%d,"price":%d,"channel":"channel %d","created":%q,"extra":%q}`,
		number, d.recent(newestAuction, openAuctions, 0.5), d.recent(round, activePersons, 0.75), d.price(),
		d.IntN(10_000), timeOf(number), d.text(56))
}

// timeOf returns the time of the event with a number. Events are a millisecond apart.
func timeOf(number int) string {
	return time.UnixMilli(1_750_000_000_000 + int64(number)).UTC().Format(time.DateTime + ".000")
}

type dice struct{ *rand.Rand }

// recent returns the newest hot id with some probability, or else one of the count newest ids.
func (d dice) recent(newest, count int, hotShare float64) int {
	if d.Float64() < hotShare {
		return newest - newest%hotSpan
	}
	return newest - d.IntN(min(count, newest+1))
}

// price returns cents whose logarithm is uniform.
func (d dice) price() int { return int(100 * math.Pow(10, 6*d.Float64())) }

func (d dice) text(length int) []byte {
	letters := make([]byte, length)
	for i := range letters {
		letters[i] = 'a' + byte(d.IntN(26))
	}
	return letters
}
