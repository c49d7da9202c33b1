package paimon

import (
	"fmt"
	"strings"
	"testing"

	"merger/internal/base/option"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

func tablePartitionedByRegion(t *testing.T, location string) *Table {
	login := map[string]string{"s3.endpoint": "http://127.0.0.1:1", "s3.access-key": "a", "s3.secret-key": "b"}
	store, err := storage.Open(location, option.NewReader(login))
	if err != nil {
		t.Fatal(err)
	}
	fields := schema.Fields{{Name: "region", Type: value.StringType}}
	table, err := NewTable(store, "t", &schema.Table{Fields: fields, PartitionKeys: []string{"region"}})
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestPartitionThatTheStoreCannotHold(t *testing.T) {
	disk := tablePartitionedByRegion(t, t.TempDir())
	s3 := tablePartitionedByRegion(t, "s3://lake/warehouse")
	for _, c := range []struct {
		table       *Table
		text, cause string
	}{
		{disk, strings.Repeat("a", 248), ""},
		{disk, strings.Repeat("a", 249), "256 bytes"},
		{disk, strings.Repeat("日", 90), "277 bytes"},
		{disk, strings.Repeat("/", 100), "307 bytes"},
		{disk, "..", ""},
		{disk, "../../x", ""},
		{disk, "a\x00b", ""},
		{disk, "", ""},
		{s3, strings.Repeat("a", 900), ""},
		{s3, strings.Repeat("a", 1000), "S3 allows 1024"},
		{s3, "a\xffb", "UTF-8"},
		{s3, "a\uFFFFb", "UTF-8"},
	} {
		router := c.table.NewRouter()
		id := router.Route([]value.Value{value.Text(c.text)})
		err := router.CheckPartition()
		if c.cause != "" {
			message := fmt.Sprint(err)
			if !strings.Contains(message, c.cause) || !strings.Contains(message, "column region") {
				t.Errorf("%.20q: got %v, want %s", c.text, err, c.cause)
			}
			router.Route([]value.Value{value.Text("north")})
			if err := router.CheckPartition(); err != nil {
				t.Errorf("after %.20q, a good value gets %v", c.text, err)
			}
			continue
		}
		folder, _ := c.table.BucketFolder(id)
		if err != nil || !strings.HasPrefix(folder, "region=") || strings.Count(folder, "/") != 1 {
			t.Errorf("%.20q: got the folder %s, %v", c.text, folder, err)
		}
		if c.table == disk {
			if err := storage.WriteFile(t.Context(), disk.Store, disk.path(folder, newName("data")), nil); err != nil {
				t.Errorf("%.20q passes the check, but: %v", c.text, err)
			}
		}
	}
}
