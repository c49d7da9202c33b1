package connector

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/source/dblog"
)

const (
	// surveyRecords is how many records Survey reads at each end of a partition's backlog.
	surveyRecords = 500
	// surveyTimeout bounds the delay that Survey adds to a job's start.
	surveyTimeout = 10 * time.Second
)

// DeclaresPosition reports whether a column reads the changes' positions in the database's log. Such a position depends
// on the earlier records of its partition, so none of them may be skipped without being decoded.
func (c *Connector) DeclaresPosition() bool { return slices.Contains(c.metadataKeys, positionKey) }

// Survey looks for a failover of the database in the records that wait after the positions starts; see dblog's Survey.
// Call it before any reader reads. It reports no errors, since reading the records will meet them again.
func (h *History) Survey(ctx context.Context, opened source.Source, starts []source.Position) {
	sampler, canSample := opened.(source.Sampler)
	if !canSample || !h.connector.DeclaresPosition() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()

	var mu sync.Mutex
	entries := map[source.Stream][]dblog.Entry{}
	var stream source.Stream
	collect := func(change *decode.Change) error {
		entries[stream] = append(entries[stream], *change.Log)
		return nil
	}
	reader := h.connector.NewReader(collect, decode.Hooks{
		Ignored:    func(error) {},
		Control:    func() {},
		FirstTable: func(table string) string { return table },
	})
	_ = sampler.Sample(ctx, starts, surveyRecords, func(batch *source.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		stream = batch.End.Stream
		for i := range batch.Records {
			err := reader.Read(&stream, &batch.Records[i])
			if errors.As(err, new(decode.Fatal)) {
				return err
			}
		}
		return nil
	})

	previews := map[string][]dblog.Preview{}
	for _, s := range slices.SortedFunc(maps.Keys(entries), source.Stream.Compare) {
		preview := dblog.Preview{Memory: h.stream(s).log.Memory(), Entries: entries[s]}
		previews[s.Topic] = append(previews[s.Topic], preview)
	}
	for topic, ofTopic := range previews {
		h.topic(topic).log.Survey(ofTopic)
	}
}
