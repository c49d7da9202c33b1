package checkpoint

import (
	"testing"

	"merger/internal/source"
)

func TestBucketKeysChangeOnlyWhileAllBucketsHaveReadEquallyFar(t *testing.T) {
	at := func(bucket int32, owner string, offset int64) BucketProgress {
		position := source.Position{Stream: source.Stream{Topic: "events"}, Offset: offset}
		return BucketProgress{Buckets: []int32{bucket}, Owner: owner, Positions: []source.Position{position}}
	}
	old := BucketKeys{"s": {"id"}}
	oneMoreSelect := BucketKeys{"s": {"id", "buyer"}}
	changed := BucketKeys{"s": {"id + 1"}}
	progress := Progress{Sources: map[string]SourceProgress{}, Routings: map[string]Routing{"s": {Keys: old["s"]}}}

	progress.Sources["s"] = join([]BucketProgress{at(0, "a", 5), at(1, "b", 9)})
	_, err := progress.reroute(changed, "t")
	expectError(t, err, ErrUneven)
	_, err = progress.reroute(oneMoreSelect, "t")
	must(t, err)

	progress.Sources["s"] = join([]BucketProgress{at(0, "a", 9), at(1, "b", 9)})
	progress.Routings, err = progress.reroute(changed, "t")
	must(t, err)
	expectError(t, progress.CheckKeys(old, "t"), ErrFenced)
	must(t, progress.CheckKeys(changed, "t"))
}
