package integration

import (
	"maps"
	"path/filepath"
)

// merger adopt copies another table's rows, and sets the offsets from which the job goes on. Here merger itself has
// written the original. TestSlowAdoptedTablesHavePaimonsRows adopts tables that Flink has written.
func testAdopt(k *kafkaLake) {
	k.sendTimed()
	old := *k.lake
	old.warehouse = filepath.Join(k.dir, "old")
	old.sql(sumTable("t") + "INSERT INTO t VALUES (1, 100)")
	from := tableFolder(old.warehouse, "t")
	before := k.contentsOf(old.warehouse)
	group := earliest + ", 'properties.group.id' = '" + k.topic + "'"
	adopt := func(table, options string, more ...string) []string {
		return append([]string{"adopt", k.job(table, options), "--from", from}, more...)
	}
	k.fails(1, adopt("t", group), "partition:0,offset:2;partition:1,offset:1", "not confirmed")
	k.fails(1, adopt("t", earliest), "properties.group.id", "--offsets")
	k.fails(1, adopt("t", earliest+", 'properties.group.id' = 'unused'", "--yes"), "has no offset")
	k.fails(1, adopt("t", group, "--offsets", "events=partition:0,offset:1"), "leave out", "partition 1")
	k.fails(2, adopt("t", group, "--offsets", "other=latest"), "no source")
	k.fails(2, []string{"adopt", "t.sql", "--from", old.warehouse}, "no Paimon table")
	old.fails(2, adopt("t", group), "the original itself")
	k.expect("SHOW TABLES", "")

	k.merger(adopt("t", group, "--yes")...)
	k.catchUp("t", group, "120")
	k.fails(1, adopt("t", group, "--yes"), "written already")
	k.fails(1, words("verify t.sql"), "cannot be verified", "snapshot 1 of "+from)
	k.merger(adopt("given", earliest, "--offsets", "events=partition:0,offset:1;partition:1,offset:2")...)
	k.catchUp("given", earliest, "106")
	narrow := k.write("narrow.sql", "CREATE TABLE narrow (id INT PRIMARY KEY NOT ENFORCED, n TINYINT);"+
		k.source("id INT, n TINYINT", "'format' = 'json', "+earliest)+"INSERT INTO narrow SELECT * FROM events")
	k.fails(2, []string{"adopt", narrow, "--from", from}, "its column n is TINYINT, and the original's INT")
	if !maps.Equal(k.contentsOf(old.warehouse), before) {
		k.Error("the original has changed")
	}
}
