package checkpoint

import (
	"errors"
	"testing"

	"merger/internal/source"
)

func TestKeysChangeOnlyWhileBucketsAreLevel(t *testing.T) {
	at := func(bucket int32, owner string, offset int64) BucketProgress {
		position := source.Position{Stream: source.Stream{Topic: "events"}, Offset: offset}
		return BucketProgress{Buckets: []int32{bucket}, Owner: owner, Positions: []source.Position{position}}
	}
	old := BucketKeys{"s": {"id"}}
	added := BucketKeys{"s": {"id", "buyer"}}
	changed := BucketKeys{"s": {"id + 1"}}
	p := Progress{
		Sources:  map[string]SourceProgress{"s": join([]BucketProgress{at(0, "a", 5), at(1, "b", 9)})},
		Routings: map[string]Routing{"s": {Keys: old["s"]}},
	}
	if _, err := p.reroute(changed, "t"); !errors.Is(err, ErrUneven) {
		t.Errorf("another key on uneven buckets gives %v", err)
	}
	if _, err := p.reroute(added, "t"); err != nil {
		t.Errorf("one more SELECT gives %v", err)
	}

	p.Sources["s"] = join([]BucketProgress{at(0, "a", 9), at(1, "b", 9)})
	var err error
	p.Routings, err = p.reroute(changed, "t")
	if err != nil {
		t.Fatal(err)
	}
	if err := p.CheckKeys(old, "t"); !errors.Is(err, ErrFenced) {
		t.Errorf("an instance of the old job gets %v", err)
	}
	if err := p.CheckKeys(changed, "t"); err != nil {
		t.Errorf("an instance of the new job gets %v", err)
	}
}
