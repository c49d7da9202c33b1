package faults

import (
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"merger/config"
	"merger/integration/internal/faulty"
	"merger/integration/internal/scratch"
	"merger/internal/command"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/sql"
	"merger/schema"
)

const defaultKeylessSeeds = 40

var keylessSeeds = flag.Int("keyless-seeds", defaultKeylessSeeds, "the number of seeds of the data-evolution model")

// The model of a data-evolution table is a map of rows. Each statement names its rows by the column "id", whose values
// are never used twice. A statement has its effect on the model at the moment at which its snapshot appears, and the
// table must then equal the model. That fails if an update was computed from stale values, or has landed on the wrong
// rows.

// cells holds those values of a row that are not null, by field id.
type cells map[int]int64

// These are the field ids of the table's first columns. The BLOB, the VECTOR and each field of the ROW hold one number.
const (
	idField = iota + 1
	partitionField
	blobField
	vectorField
	rowField
)

// model is the simulation of one seed.
type model struct {
	*world
	// folder is the state folder.
	folder string
	// rows holds the rows that the table must have, by id.
	rows map[int64]cells
	// head is the table's latest snapshot.
	head *paimon.Snapshot
	// rowIDs holds the _ROW_ID of each row at that snapshot, by id.
	rowIDs map[int64]int64
	// reader has opened the files that the snapshot needs. It is nil before the first snapshot.
	reader *faulty.Store
	// pending holds the statement that each process is running.
	pending map[*process]*statement
	// lastID is the highest id that a statement has used.
	lastID int64
	// offset is how many of the job's records the model has.
	offset int64
	// seen counts, over all seeds, the kinds of commit and of conflict that have happened.
	seen map[string]int

	deletionVectors bool
	partitioned     bool
	// patched is set if the table has a 'merger.key'.
	patched bool
	// favourites are the statements that the seed draws half of the time, so that rare races happen.
	favourites []int
}

// statement is SQL text together with its effect on the model.
type statement struct {
	kind string
	text string
	// effect changes the model's rows. It is nil if the statement changes no value.
	effect func(schema.Fields)
	// fields are the table's columns when the statement was planned. They are passed to effect.
	fields schema.Fields
	// ids are those of the rows that an UPDATE or a DELETE names.
	ids []int64
	// renumbers is set if the statement may give rows new row ids.
	renumbers bool
	// applied is set once the statement's snapshot has appeared.
	applied bool
}

// requiredKinds are the kinds of commit and of conflict that a default run must produce.
var requiredKinds = strings.Fields(`insert update copy merge delete overwrite compact materialise reassign job patch
	blob vector nested index C1 C3 C4 C6 C7 stale rebased`)

func TestDataEvolutionModel(t *testing.T) {
	defer uuid.SetRand(nil)
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var faults faulty.Counts
	seen := map[string]int{}
	folder := scratch.Folder(t)
	unmet := func() []string {
		if *keylessSeeds < defaultKeylessSeeds {
			return nil
		}
		return slices.DeleteFunc(slices.Clone(requiredKinds), func(kind string) bool { return seen[kind] > 0 })
	}
	// Any change to merger's requests changes what a seed does, so a rare kind may need some more seeds.
	const extraSeedsMax = 200
	end := *firstSeed + uint64(*keylessSeeds)
	for seed := *firstSeed; !t.Failed(); seed++ {
		if seed >= end && (len(unmet()) == 0 || seed >= end+extraSeedsMax) {
			break
		}
		m := newModel(seed, folder, &faults, seen)
		uuid.SetRand(rand.NewChaCha8([32]byte(fmt.Appendf(nil, "%032d", seed))))
		m.check(os.RemoveAll(folder))
		m.simulate()
		if m.failure != nil {
			t.Errorf("%s\nseed %d (repeat it with: go test ./integration/faults -run Model -seed %[2]d "+
				"-keyless-seeds 1 -args -trace): %v", strings.Join(m.trace, "\n"), seed, m.failure)
		}
	}
	t.Logf("%d seeds; snapshots and conflicts: %v; %s", *keylessSeeds, seen, &faults)
	if len(unmet()) > 0 && !t.Failed() {
		t.Errorf("no seed has met %v", unmet())
	}
}

func newModel(seed uint64, folder string, faults *faulty.Counts, seen map[string]int) *model {
	m := &model{
		world:   emptyWorld(rand.New(rand.NewPCG(seed, 8)), faults),
		folder:  folder,
		rows:    map[int64]cells{},
		head:    &paimon.Snapshot{},
		pending: map[*process]*statement{},
		seen:    seen,
	}
	m.files.Auditor = m
	return m
}

// drawTable draws the table's properties, and returns its CREATE TABLE.
func (m *model) drawTable() string {
	m.partitioned = pick(m.world, true, false)
	m.patched = m.random.IntN(5) == 0
	m.deletionVectors = pick(m.world, true, false) || m.patched
	snapshotsKept := pick(m.world, 3, 10, 100)
	options := map[string]any{
		"row-tracking.enabled":                           true,
		"data-evolution.enabled":                         true,
		"data-evolution.nested-field.enabled":            true,
		"data-evolution.row-sidecar.enabled":             pick(m.world, true, false),
		"data-evolution.row-sidecar.max-selection-ratio": 1,
		"data-evolution.compaction.split-large-files":    pick(m.world, true, false),
		"global-index.column-update-action":              "IGNORE",
		"blob-compaction.enabled":                        pick(m.world, true, false),
		"deletion-vectors.enabled":                       m.deletionVectors,
		"deletion-vectors.bitmap64":                      pick(m.world, true, false),
		"compaction.min.file-num":                        2,
		"file.compression":                               "none",
		"target-file-size":                               pick(m.world, "2 kb", "256 mb", "256 mb"),
		"snapshot.num-retained.min":                      snapshotsKept,
		"snapshot.num-retained.max":                      snapshotsKept,
		"merger.orphan-age":                              pick(m.world, "0 s", "3600 s"),
	}
	if pick(m.world, true, false) {
		options["vector.file.format"] = "parquet"
	}
	key := "id"
	partitionedBy := ""
	if m.partitioned {
		key = "id,p"
		partitionedBy = "PARTITIONED BY (p)"
	}
	if m.patched {
		options["merger.key"] = key
	}
	var with []string
	for _, name := range slices.Sorted(maps.Keys(options)) {
		with = append(with, fmt.Sprintf("'%s' = '%v'", name, options[name]))
	}
	const columns = "id BIGINT NOT NULL, p INT, z BLOB, v VECTOR<INT, 1>, s ROW<x INT, y INT>, a INT, b INT, c INT"
	return fmt.Sprintf("CREATE TABLE t (%s) %s WITH (%s)", columns, partitionedBy, strings.Join(with, ", "))
}

func (m *model) simulate() {
	create := m.drawTable()
	m.favourites = pick(m.world,
		[]int{drawsBlob, drawsVector, drawsNested, drawsIndex, drawsCompact},
		[]int{drawsUpdate, drawsDelete, drawsMaterialise},
		[]int{drawsUpdate, drawsCopy, drawsCopy},
		[]int{drawsInsert, drawsCopy, drawsCompact},
		[]int{m.random.IntN(choices), m.random.IntN(choices)},
	)
	m.spawn("create", func(p *process) { m.check(m.run(p, &statement{text: create})) })
	for len(m.processes) > 0 {
		m.step()
	}
	m.faultRate = pick(m.world, 0.01, 0.03, 0.08)
	concurrency := 2 + m.random.IntN(3)
	for m.requests < requestsPerSeed && m.failure == nil {
		if len(m.processes) < concurrency {
			m.spawn("writer", m.act)
		}
		m.step()
	}
	m.faultRate = 0
	for len(m.processes) > 0 {
		m.step()
	}
	m.files.DeliverLateRequests()
}

// tolerated holds a phrase of each error with which a writer may end.
var tolerated = append(slices.Clone(explained),
	"was changed meanwhile", "has just defined", "no stored column", "no column", "already has a column",
	"keep changing", "keeps committing", "merger cannot tell which files are unused")

// act is one process, which is either a short job or one statement.
func (m *model) act(p *process) {
	err := m.write(p)
	m.log("%s ends: %v", p.name, err)
	if err != nil && !p.mayEndWith(err, tolerated) {
		m.fail("%s ends with: %w", p.name, err)
	}
}

func (m *model) write(p *process) error {
	table, err := paimon.Open(context.Background(), p.store, tableFolder)
	if err != nil {
		return err
	}
	processesPerJob := 12
	if m.patched {
		processesPerJob = 4
	}
	if m.random.IntN(processesPerJob) == 0 {
		return m.feed(p, table)
	}
	s := m.draw(table.Schema.Fields[rowField:].Names())
	if err := m.run(p, s); err != nil {
		return err
	}
	// Copying one column into another may change no value, and a patch then commits nothing.
	mayChangeNothing := s.effect == nil || (m.patched && s.kind == "copy")
	hasRows := s.ids == nil || slices.ContainsFunc(s.ids, m.has)
	if !s.applied && !mayChangeNothing && hasRows {
		m.fail("%s has succeeded without a snapshot", s.text)
	}
	return nil
}

func (m *model) has(id int64) bool { return m.rows[id] != nil }

// conflictLog takes the log entries of the writers, and counts the conflicts and the rebases that they report.
type conflictLog map[string]int

func (l conflictLog) Write(entry []byte) (int, error) {
	if _, rule, found := strings.Cut(string(entry), "(conflict: "); found {
		l[strings.FieldsFunc(rule, func(c rune) bool { return c == ')' || c == ' ' })[0]]++
	} else if strings.Contains(string(entry), "rebased") {
		l["rebased"]++
	}
	return len(entry), nil
}

func (m *model) options(p *process) runtime.Options {
	encoder := zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig())
	log := zap.New(zapcore.NewCore(encoder, zapcore.AddSync(conflictLog(m.seen)), zap.InfoLevel))
	return runtime.Options{StateFolder: m.folder, MemoryBytes: 64 << 20, Log: log, Clock: p}
}

// run plans and runs a statement.
func (m *model) run(p *process, s *statement) error {
	m.log("%s: %s", p.name, s.text)
	parsed, err := sql.Parse("sql", s.text, nil)
	if !m.check(err) {
		return err
	}
	plan, err := config.NewSessionIn(p.store).Plan(context.Background(), parsed)
	if err != nil {
		return err
	}
	for _, step := range plan.Before {
		if change, isDataChange := step.(*config.DataChange); isDataChange {
			s.fields = change.Table.Schema.Fields
		}
	}
	m.pending[p] = s
	return (&command.Runner{Options: m.options(p), Out: io.Discard}).Run(context.Background(), plan)
}
