package table_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"merger/internal/command/sqltest"
	"merger/table"
)

// newPhotos makes a warehouse as merger sql would. Its table has two row ranges, and a column that was added later.
func newPhotos() (warehouse string, remove func()) {
	warehouse, err := os.MkdirTemp("", "photos-")
	check(err)
	sqltest.Run(warehouse, `
		CREATE TABLE photos (name STRING, width INT) WITH (
			'row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true');
		INSERT INTO photos VALUES ('harbour.jpg', 640), ('fog.png', 1920);
		INSERT INTO photos VALUES ('cats.jpg', 800), ('bridge.png', 320);
		ALTER TABLE photos ADD label STRING`)
	return warehouse, func() { check(os.RemoveAll(warehouse)) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func printLabels(ctx context.Context, photos *table.Table) {
	labelled := table.Query{Columns: []string{"name", "label"}, Where: "label IS NOT NULL"}
	for row, err := range photos.Scan(ctx, labelled) {
		check(err)
		fmt.Println(row.Values...)
	}
}

func ExampleTable_Scan() {
	warehouse, remove := newPhotos()
	defer remove()
	ctx := context.Background()

	photos, err := table.Open(ctx, warehouse, "photos", table.Options{})
	check(err)
	fmt.Println(photos.Columns().Names())
	for row, err := range photos.Scan(ctx, table.Query{Columns: []string{"name", "width"}, Where: "width > 700"}) {
		check(err)
		fmt.Println(row.ID, row.Values)
	}
	// Output:
	// [name width label]
	// 1 [fog.png 1920]
	// 2 [cats.jpg 800]
}

func ExampleTable_UpdateWhere() {
	warehouse, remove := newPhotos()
	defer remove()
	ctx := context.Background()

	photos, err := table.Open(ctx, warehouse, "photos", table.Options{})
	check(err)
	set := map[string]string{"label": "'only ' || CAST(width AS STRING)"}
	change, err := photos.UpdateWhere(ctx, "width < 700", set)
	check(err)
	check(photos.Commit(ctx, change))
	printLabels(ctx, photos)
	// Output:
	// harbour.jpg only 640
	// bridge.png only 320
}

func ExampleTable_UpdateRows() {
	warehouse, remove := newPhotos()
	defer remove()
	ctx := context.Background()

	photos, err := table.Open(ctx, warehouse, "photos", table.Options{})
	check(err)
	change, err := photos.UpdateRows(ctx, []string{"label"}, []table.Row{{ID: 2, Values: []any{"two of them"}}})
	check(err)
	check(photos.Commit(ctx, change))
	printLabels(ctx, photos)
	// Output:
	// cats.jpg two of them
}

// Each iteration of the loop could be a process of its own. All of them open the same snapshot, so that their shards do
// not overlap.
func ExampleTable_UpdateShard() {
	warehouse, remove := newPhotos()
	defer remove()
	ctx := context.Background()

	label := func(rows []table.Row) ([]table.Row, error) {
		for _, row := range rows {
			_, row.Values[0], _ = strings.Cut(row.Values[0].(string), ".")
		}
		return rows, nil
	}
	for index := range 2 {
		photos, err := table.Open(ctx, warehouse, "photos", table.Options{Snapshot: 2})
		check(err)
		shard := table.Shard{Index: index, Count: 2}
		change, err := photos.UpdateShard(ctx, shard, []string{"name"}, []string{"label"}, label)
		check(err)
		check(photos.Commit(ctx, change))
		fmt.Println("shard", index, "has", change.Rows(), "rows, and is snapshot", photos.Snapshot())
	}
	// Output:
	// shard 0 has 2 rows, and is snapshot 3
	// shard 1 has 2 rows, and is snapshot 4
}
