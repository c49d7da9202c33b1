// Package shop simulates a PostgreSQL database of orders and payments, and the Debezium that captures its changes. It
// also says what a job's tables must hold after any part of those changes, without any of merger's code.
//
// The capture behaves as Debezium does on a bad day. It leaves out old rows or fills them with dummies, leaves out
// large values that have not changed, sends a range of changes again, and takes further snapshots.
//
// A seed decides everything. A Database serves one goroutine.
package shop

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// The database's tables, each of which has a topic of the same name.
const (
	Orders   = "orders"
	Payments = "payments"
)

// Few ids make it likely that an id is used again, and that several payments belong to one order.
var idsOf = map[string]int64{Orders: 6, Payments: 14}

// row is a row of either table. An order uses only id, amount and note.
type row struct {
	id      int64
	orderID int64
	amount  int64
	created int64
	// note stands for a large value, which an update leaves out unless it changes that value.
	note string

	// version is the log position of the row's last change.
	version int64
	// handovers lists the versions of the key changes that the note has gone through since it was last sent.
	handovers []int64
}

// Database holds the current rows, and all records that have been sent for them.
type Database struct {
	random *rand.Rand
	rows   map[string]map[int64]row
	habits Habits

	// position is the end of the log, and lastCommit the position of the last commit.
	position    int64
	lastCommit  int64
	transaction int64
	// log holds the records of the changes, each once, in the order of the changes.
	log []*Record
	// sent holds the records of each topic's partitions.
	sent map[string]*[Partitions][]*Record
}

// Habits says what a Database does besides inserts, updates and deletes.
type Habits struct {
	Repeats    bool
	Snapshots  bool
	KeyChanges bool
	Truncates  bool
	// OmitsNotes is set if an update leaves out a note that it has not changed.
	OmitsNotes bool
	// NoteBytes is the length of a note in a message.
	NoteBytes int
}

// RandomHabits returns habits of which each is set more often than not.
func RandomHabits(random *rand.Rand) Habits {
	often := func() bool { return random.IntN(4) > 0 }
	return Habits{Repeats: often(), Snapshots: often(), KeyChanges: often(), Truncates: often(), OmitsNotes: often()}
}

// New returns an empty database.
func New(seed uint64, habits Habits) *Database {
	return &Database{
		random:     rand.New(rand.NewPCG(seed, 3)),
		rows:       map[string]map[int64]row{Orders: {}, Payments: {}},
		habits:     habits,
		position:   1000,
		lastCommit: 1000,
		sent:       map[string]*[Partitions][]*Record{Orders: {}, Payments: {}},
	}
}

// Step commits one transaction, and now and then has the capture repeat itself or take a snapshot.
func (d *Database) Step() {
	d.transaction++
	for range 1 + d.random.IntN(3) {
		d.change(d.pickTable())
	}
	d.position += 8
	d.lastCommit = d.position
	switch chance := d.random.IntN(30); {
	case chance < 2 && d.habits.Repeats:
		d.repeat(1 + d.random.IntN(40))
	case chance == 2 && d.habits.Snapshots:
		d.snapshot(d.pickTable(), d.random.IntN(2) == 0)
	}
}

func (d *Database) pickTable() string { return []string{Orders, Payments, Payments}[d.random.IntN(3)] }

// change makes one random change to a table.
func (d *Database) change(table string) {
	d.position += 8
	rows := d.rows[table]
	old, exists := rows[d.random.Int64N(idsOf[table])+1]
	freeID, hasFreeID := d.freeID(table)
	switch chance := d.random.IntN(100); {
	case chance == 0 && d.habits.Truncates:
		clear(rows)
		d.captureTruncate(table)
	case !exists:
		inserted := d.edited(row{id: freeID}, 1)
		rows[inserted.id] = inserted
		d.capture(table, "c", nil, &inserted, false)
	case chance < 25:
		delete(rows, old.id)
		d.capture(table, "d", &old, nil, false)
	case chance < 40 && hasFreeID && d.habits.KeyChanges:
		moved := d.edited(old, 4)
		moved.id = freeID
		omitsNote := d.habits.OmitsNotes && moved.note == old.note
		if omitsNote {
			moved.handovers = append(slices.Clip(moved.handovers), moved.version)
		}
		delete(rows, old.id)
		rows[moved.id] = moved
		d.captureKeyChange(table, &old, &moved, omitsNote)
	default:
		updated := d.edited(old, 3)
		rows[old.id] = updated
		d.capture(table, "u", &old, &updated, d.habits.OmitsNotes && updated.note == old.note)
	}
}

func (d *Database) freeID(table string) (id int64, found bool) {
	for _, id := range d.random.Perm(int(idsOf[table])) {
		if _, isTaken := d.rows[table][int64(id+1)]; !isTaken {
			return int64(id + 1), true
		}
	}
	return 0, false
}

// edited returns the next version of a row. Each column changes with a chance of one in rarity.
func (d *Database) edited(r row, rarity int) row {
	r.version = d.position
	if d.random.IntN(rarity) == 0 {
		r.orderID = d.random.Int64N(idsOf[Orders]) + 1
	}
	if d.random.IntN(rarity) == 0 {
		// Amounts are large and random, so that no two mistakes cancel out in a sum.
		r.amount = d.random.Int64N(1_000_000) + 1
	}
	if d.random.IntN(rarity) == 0 {
		r.created = d.random.Int64N(5)
	}
	if d.random.IntN(rarity) == 0 {
		r.note = fmt.Sprintf("n%0*d", noteLetters-1, r.version)
		r.handovers = nil
	}
	return r
}

// repeat sends the records of the last changes again, as Debezium does after a crash.
func (d *Database) repeat(count int) {
	start := max(0, len(d.log)-count)
	// The records of one change are not separated.
	for start > 0 && d.log[start-1].version == d.log[start].version {
		start--
	}
	for _, record := range d.log[start:] {
		d.send(record)
	}
}

// snapshot sends all current rows of a table.
func (d *Database) snapshot(table string, isIncremental bool) {
	for _, id := range slices.Sorted(maps.Keys(d.rows[table])) {
		current := d.rows[table][id]
		d.captureRead(table, &current, isIncremental)
	}
}
