package integration

// This file tests tables that a released version of merger has written from change streams. Such a table has sums and
// arrays of children, but no record of the children that they came from. An old row is a row of the database that was
// inserted before the upgrade.

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// releasedChangesFolder holds the job, and two archives for each release: one that a single process has written, and
// one that an instance group has written.
const releasedChangesFolder = releasedFolder + "/changes"

// oldIDs is the highest id of the old rows of each table but shipments.
const oldIDs = 24

// makeFirstChanges makes the changes that every bucket of the archived tables has read. It must not change.
func (d *modelDatabase) makeFirstChanges() {
	for _, table := range []string{paymentRows, postgresRows, mysqlRows} {
		for id := 1; id <= oldIDs; id++ {
			d.put(table, modelRow{id, id % 7, 100 * id})
		}
		d.put(table, modelRow{1, 1, 111})
		d.put(table, modelRow{2, 3, 222})
		d.remove(table, 3)
	}
	d.snapshot(postgresRows, 4)
	d.snapshot(mysqlRows, 4)
	// The orders 1 to 8 get a shipment of day 10, and the orders 3 and 4 another of day 20.
	for id := 1; id <= 8; id++ {
		d.put(shipmentRows, modelRow{id, id, 10})
	}
	d.put(shipmentRows, modelRow{13, 3, 20})
	d.put(shipmentRows, modelRow{14, 4, 20})
}

// makeLastChanges makes the last changes before the upgrade. In the tables of an instance group, only one of the two
// buckets has read them. An order's bucket is its id modulo 2. It must not change.
func (d *modelDatabase) makeLastChanges() {
	for _, table := range []string{paymentRows, postgresRows, mysqlRows} {
		// Each kind of change happens in both buckets, and rows move between the buckets in both directions.
		for _, id := range []int{5, 6} {
			d.put(table, modelRow{id, id, 1000 + id})
			d.put(table, modelRow{id + 10, id + 1, 2000 + id})
			d.put(table, modelRow{id + 10, id, 3000 + id})
			d.remove(table, id+2)
			d.put(table, modelRow{id + oldIDs, id, 4000 + id})
		}
	}
	d.put(shipmentRows, modelRow{7, 7, 11})
	d.put(shipmentRows, modelRow{8, 8, 11})
}

// writeReleasedChanges archives the tables that the binary under test writes, alone and as an instance group.
func writeReleasedChanges(t *testing.T, job string) {
	alone := newModelDatabase(t)
	alone.makeFirstChanges()
	alone.makeLastChanges()
	alone.merger("run", job, "--until-caught-up")
	alone.archiveWarehouse(filepath.Join(releasedChangesFolder, *release+"-alone.tar.gz"))

	d := newModelDatabase(t)
	var instances []*running
	for range 2 {
		d.state = t.TempDir()
		instances = append(instances, d.start(words("run "+job+" --group shop "+longTimeout)...))
	}
	d.awaitCaughtUp(job, instances...)
	d.makeFirstChanges()
	d.awaitCaughtUp(job, instances...)
	d.kill(instances[0])
	d.makeLastChanges()
	d.awaitCaughtUp(job, instances[1])
	d.kill(instances[1])
	d.archiveWarehouse(filepath.Join(releasedChangesFolder, *release+"-group.tar.gz"))
}

// awaitCaughtUp waits until each instance owns buckets, and has read all records for them.
func (l *lake) awaitCaughtUp(job string, instances ...*running) {
	l.eventually("the instances to catch up", func() bool {
		// The command fails until the tables exist.
		offsets, _ := l.command("offsets", job, "--buckets", "--output", "jsonl").Output()
		for _, r := range instances {
			owner := fmt.Sprintf(":%d/", r.Process.Pid)
			owned := slices.DeleteFunc(lines(string(offsets)), func(row string) bool {
				return !strings.Contains(row, owner)
			})
			lags := func(row string) bool { return !strings.Contains(row, `"lag":0`) }
			if len(owned) == 0 || slices.ContainsFunc(owned, lags) {
				return false
			}
		}
		return true
	})
}

// The tables that each release has written from change streams must stay equal to the database.
func TestReleasedChangeStreamsGoOn(t *testing.T) {
	t.Parallel()
	job, _ := filepath.Abs(releasedChangesFolder + "/job.sql")
	if *release != "" {
		writeReleasedChanges(t, job)
	}
	archives, _ := filepath.Glob(releasedChangesFolder + "/*.tar.gz")
	if archives == nil {
		t.Fatal("there is no release")
	}
	for _, archive := range archives {
		t.Run(strings.TrimSuffix(filepath.Base(archive), ".tar.gz"), func(t *testing.T) {
			t.Parallel()
			testReleasedChanges(newModelDatabase(t), job, archive)
		})
	}
}

func testReleasedChanges(d *modelDatabase, job, archive string) {
	d.shell(".", "tar -xzf "+archive+" -C "+d.dir)
	d.makeFirstChanges()
	d.makeLastChanges()
	isBehind := strings.Contains(d.merger("offsets", job, "--output", "jsonl"), `"lag":5`)
	if isBehind != strings.Contains(archive, "-group") {
		d.Fatalf("whether a bucket of the archived tables is behind: got %v", isBehind)
	}
	step := func(what string) {
		d.Helper()
		d.merger("run", job, "--until-caught-up")
		d.expectTables(what)
		d.must(os.RemoveAll(d.state))
	}
	firstNewPayment := len(d.sent[paymentRows])
	firstNewShipment := len(d.sent[shipmentRows])

	// The mirrors' stored log positions must make them ignore these repeats.
	d.repeat(postgresRows, 0, oldIDs)
	d.repeat(mysqlRows, 0, oldIDs)
	d.put(shipmentRows, modelRow{1, 1, 15})  // An old row is updated.
	d.put(shipmentRows, modelRow{2, 9, 10})  // An old row moves to another order.
	d.remove(shipmentRows, 3)                // An order's earlier old row is deleted.
	d.put(shipmentRows, modelRow{4, 4, 30})  // An order's earlier old row becomes its latest.
	d.remove(shipmentRows, 5)                // An order's only old row is deleted.
	d.put(shipmentRows, modelRow{16, 6, 5})  // A new row is earlier than an old row.
	d.put(shipmentRows, modelRow{17, 7, 40}) // A new row is later than an old row.
	step("the first changes after the upgrade")

	d.remove(shipmentRows, 6)               // The old row is deleted, and leaves the new row.
	d.remove(shipmentRows, 7)               // The earlier old row is deleted.
	d.put(shipmentRows, modelRow{15, 5, 1}) // A new row is earlier than the deleted old row.
	d.put(shipmentRows, modelRow{2, 2, 9})  // The moved row returns.
	step("more changes of shipments")

	// Each round changes a few rows, so that old rows remain for the later rounds.
	random := rand.New(rand.NewPCG(4, 4))
	var changedIDs []int
	for round := range 4 {
		for range 15 {
			row := modelRow{1 + random.IntN(oldIDs+10), random.IntN(8), random.IntN(1000)}
			isDelete := random.IntN(3) == 0
			for _, table := range []string{paymentRows, postgresRows, mysqlRows} {
				if isDelete {
					d.remove(table, row.ID)
				} else {
					d.put(table, row)
				}
			}
			changedIDs = append(changedIDs, row.ID)
		}
		step(fmt.Sprint("the changes of round ", round))

		d.repeat(paymentRows, firstNewPayment, len(d.sent[paymentRows]))
		d.repeat(shipmentRows, firstNewShipment, len(d.sent[shipmentRows]))
		for _, id := range changedIDs {
			d.snapshot(paymentRows, id)
			d.snapshot(postgresRows, id)
			d.snapshot(mysqlRows, id)
		}
		step(fmt.Sprint("the repeats and the snapshot of round ", round))
	}
}

// orderSummary is what the tables wide and totals say of one order. A column that is null has the zero value.
type orderSummary struct {
	OrderID      int `json:"order_id"`
	Paid         int
	Payments     []struct{ ID, N int }
	LastShipment int `json:"last_shipment"`
}

// orderSummaries computes the summary of each order that has a payment or a shipment.
func (d *modelDatabase) orderSummaries() map[int]orderSummary {
	orders := map[int]orderSummary{}
	for _, id := range slices.Sorted(maps.Keys(d.rows[paymentRows])) {
		payment := d.rows[paymentRows][id]
		order := orders[payment.OrderID]
		order.OrderID = payment.OrderID
		order.Paid += payment.N
		order.Payments = append(order.Payments, struct{ ID, N int }{id, payment.N})
		orders[payment.OrderID] = order
	}
	for id, shipment := range d.rows[shipmentRows] {
		order := orders[shipment.OrderID]
		order.OrderID = shipment.OrderID
		if shipment.N > d.rows[shipmentRows][order.LastShipment].N {
			order.LastShipment = id
		}
		orders[shipment.OrderID] = order
	}
	return orders
}

// expectTables ends the test unless merger's tables equal the database. It ignores orders that have no child left.
func (d *modelDatabase) expectTables(after string) {
	d.Helper()
	got := d.queries([]string{
		"SELECT * FROM wide WHERE paid <> 0 OR CARDINALITY(payments) > 0 OR last_shipment IS NOT NULL",
		"SELECT * FROM totals WHERE paid <> 0 OR payments <> 0",
		"SELECT id, order_id, n FROM postgres_mirror",
		"SELECT id, order_id, n FROM mysql_mirror",
	})
	var gotWide, wantWide, wantTotals []string
	for _, line := range got[0] {
		var order orderSummary
		d.must(json.Unmarshal([]byte(line), &order))
		slices.SortFunc(order.Payments, func(a, b struct{ ID, N int }) int { return a.ID - b.ID })
		gotWide = append(gotWide, fmt.Sprintf("order %+v", order))
	}
	for id, order := range d.orderSummaries() {
		wantWide = append(wantWide, fmt.Sprintf("order %+v", order))
		if count := len(order.Payments); count > 0 {
			total := fmt.Sprintf(`{"order_id":%d,"paid":%d,"payments":%d}`, id, order.Paid, count)
			wantTotals = append(wantTotals, total)
		}
	}
	sameRows(d.T, "wide after "+after, gotWide, wantWide)
	sameRows(d.T, "totals after "+after, got[1], wantTotals)
	for i, table := range []string{postgresRows, mysqlRows} {
		var want []string
		for _, row := range d.rows[table] {
			want = append(want, fmt.Sprintf(`{"id":%d,"order_id":%d,"n":%d}`, row.ID, row.OrderID, row.N))
		}
		sameRows(d.T, "the mirror of "+table+" after "+after, got[2+i], want)
	}
	if d.Failed() {
		d.FailNow()
	}
}
