package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"merger/internal/paimon"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// now is the time of every test: half past midnight on 10 March 2024, in UTC.
var now = time.Date(2024, 3, 10, 0, 30, 0, 0, time.UTC)

// definitionWith returns a table that is partitioned by day. The options have the form "key=value;key=value".
func definitionWith(options string) *schema.Table {
	d := &schema.Table{
		Fields: schema.Fields{
			{Name: "day", Type: value.StringType},
			{Name: "unix_time", Type: schema.Type{Kind: schema.BigInt}},
			{Name: "updated", Type: schema.Type{Kind: schema.Timestamp, Precision: 3}},
		},
		PartitionKeys: []string{"day"},
		Options:       map[string]string{},
	}
	for option := range strings.SplitSeq(options, ";") {
		key, text, _ := strings.Cut(option, "=")
		d.Options[key] = text
	}
	return d
}

func mustParse(t *testing.T, options string) Policy {
	t.Helper()
	policy, err := Parse(definitionWith(options))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestAutomaticTags(t *testing.T) {
	// The lists of tags are separated by commas.
	for _, c := range []struct{ name, options, existing, create, remove string }{
		{name: "the day that has just ended is tagged", create: "2024-03-09"},
		{name: "it is tagged only once", existing: "2024-03-09"},
		{name: "a delay postpones the tag", options: "tag.creation-delay=1 h", existing: "2024-03-08"},
		{name: "days end in the table's zone", options: ZoneKey + "=America/New_York", create: "2024-03-08"},
		{name: "hourly tags", options: "tag.creation-period=hourly", create: "2024-03-09 23"},
		{name: "periods of ten minutes", options: "tag.creation-period-duration=10 min", create: "202403100020"},
		{name: "missed days are skipped", existing: "2024-03-06", create: "2024-03-09"},
		{
			name: "missed days are filled on request", options: "tag.automatic-completion=true",
			existing: "2024-03-06", create: "2024-03-07,2024-03-08,2024-03-09",
		},
		{
			name: "the oldest tags make room", options: "tag.num-retained-max=2",
			existing: "2024-03-07,2024-03-08", create: "2024-03-09", remove: "2024-03-07",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			tags := mustParse(t, "tag.automatic-creation=process-time;"+c.options).AutomaticTags
			existing := strings.FieldsFunc(c.existing, func(r rune) bool { return r == ',' })
			create, remove := tags.Plan(existing, now)
			if strings.Join(create, ",") != c.create || strings.Join(remove, ",") != c.remove {
				t.Errorf("creates %q and removes %q, want %q and %q", create, remove, c.create, c.remove)
			}
		})
	}
}

func TestOnlyTheNameOfAPeriodIsAutomatic(t *testing.T) {
	tags := mustParse(t, "tag.automatic-creation=process-time").AutomaticTags
	for name, want := range map[string]bool{"2024-03-09": true, "2024-03-09 23": false, "release": false} {
		if got := tags.IsAutomatic(name); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
}

// tableWithPartitions returns a table with one file in the partition of each day. The first file was written a week
// ago, and the others now.
func tableWithPartitions(t *testing.T, days ...string) (*paimon.Table, *paimon.State) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := storage.Open(t.TempDir(), nil)
	must(err)
	table, err := paimon.NewTable(store, "t", definitionWith(""))
	must(err)
	empty, err := table.Load(t.Context(), nil)
	must(err)
	commit := paimon.Commit{Kind: paimon.Append}
	written := now.AddDate(0, 0, -7)
	for _, day := range days {
		bucket := empty.Bucket(table.NewRouter().Route([]value.Value{value.Text(day)}))
		file := &paimon.DataFile{Name: day, CreationMillis: new(written.UnixMilli())}
		commit.Changes = append(commit.Changes, &paimon.BucketChange{Base: bucket, Added: []*paimon.DataFile{file}})
		written = now
	}
	state, err := table.Prepare(t.Context(), empty, commit)
	must(err)
	return table, state
}

func TestPartitionExpiry(t *testing.T) {
	table, state := tableWithPartitions(t, "2024-03-09", "2024-03-08", "2024-03-01", "someday")
	for _, c := range []struct{ name, options, expired, unreadable string }{
		{"by the partition's value", "", "[2024-03-01 2024-03-08]", "[someday]"},
		{"the oldest first", "partition.expiration-max-num=1", "[2024-03-01]", "[someday]"},
		{"with a pattern", "partition.timestamp-pattern=$day 12:00:00", "[2024-03-01]", "[someday 12:00:00]"},
		{"by the last write", "partition.expiration-strategy=update-time", "[2024-03-09]", "[]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			expiry := mustParse(t, PartitionAgeKey+"=2 d;"+c.options).PartitionExpiry
			expired, unreadable, err := expiry.Expired(table, state, now)
			var days []string
			for _, bucket := range state.Buckets() {
				if expired[bucket.ID.Partition] {
					days = append(days, bucket.Files[0].Name)
				}
			}
			slices.Sort(days)
			if err != nil || fmt.Sprint(days) != c.expired || fmt.Sprint(unreadable) != c.unreadable {
				t.Errorf("got %v, %v and %v, want %s and %s", days, unreadable, err, c.expired, c.unreadable)
			}
		})
	}
}

var (
	oldSeconds   = value.Int(now.Add(-25 * time.Hour).Unix())
	youngSeconds = value.Int(now.Add(-23 * time.Hour).Unix())
	oldMillis    = value.Int(oldSeconds.N * 1000)
	youngMillis  = value.Int(youngSeconds.N * 1000)
)

func rowExpiryBy(t *testing.T, column string) *RowExpiry {
	return mustParse(t, RowAgeKey+"=1 d;"+TimeFieldKey+"="+column).RowExpiry
}

func TestRowExpiry(t *testing.T) {
	for _, c := range []struct {
		name, column string
		time         value.Value
		want         bool
	}{
		{"an old timestamp", "updated", oldMillis, true},
		{"a young timestamp", "updated", youngMillis, false},
		{"old seconds", "unix_time", oldSeconds, true},
		{"young seconds", "unix_time", youngSeconds, false},
		{"old milliseconds", "unix_time", oldMillis, true},
		{"young milliseconds", "unix_time", youngMillis, false},
		{"NULL", "unix_time", value.Value{}, false},
	} {
		if got := rowExpiryBy(t, c.column).IsExpired(c.time, now); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestAFileIsSkippedOnlyIfItCannotHoldAnExpiredRow(t *testing.T) {
	const rows = 10
	for _, c := range []struct {
		name  string
		stats paimon.ColumnStats
		want  bool
	}{
		{"the lowest time is old", paimon.ColumnStats{Min: oldSeconds, Max: youngSeconds}, true},
		{"all times are young", paimon.ColumnStats{Min: youngMillis, Max: youngMillis}, false},
		{"seconds and milliseconds are mixed", paimon.ColumnStats{Min: youngSeconds, Max: youngMillis}, true},
		{"all times are null", paimon.ColumnStats{Nulls: value.Int(rows)}, false},
		{"there are no statistics", paimon.ColumnStats{}, true},
	} {
		if got := rowExpiryBy(t, "unix_time").MayHold(c.stats, rows, now); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestInvalidOptionsAreRefused(t *testing.T) {
	for options, want := range map[string]string{
		"tag.automatic-creation=watermark":                          "not supported",
		"tag.automatic-creation=process-time;tag.creation-delay=1d": "shorter than the period",
		PartitionAgeKey + "=1 d;partition.timestamp-pattern=$dt":    "names no partition column",
		RowAgeKey + "=1 d;" + TimeFieldKey + "=day":                 "which is STRING",
		RowAgeKey + "=1 d;" + TimeFieldKey + "=missing":             "which the table lacks",
	} {
		if _, err := Parse(definitionWith(options)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q in it", options, err, want)
		}
	}
}
