package faults

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/dataevolution"
	"merger/integration/internal/scratch"
	"merger/internal/command"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
	"merger/sink/keyless"
)

var keylessSeeds = flag.Int("keyless-seeds", 40, "the number of seeds of the data-evolution model")

// The model of a data-evolution table is a map of rows. Each statement names its rows by an id that is never used twice, and
// has its effect on the model at the moment at which its snapshot appears. The table must then be the model. An update that
// was computed from stale values, or landed on other rows, cannot be.

// cells holds a row's values that are not null, by field id.
type cells map[int]int64

// The blob, the vector and the fields of the ROW each hold one number.
const idField, partitionField, blobField, vectorField, rowField = 1, 2, 3, 4, 5

type model struct {
	*world
	folder string
	rows   map[int64]cells
	// rowIDs and needs are those of the head.
	rowIDs map[int64]int64
	needs  map[string]bool
	head   *paimon.Snapshot
	// pending holds what the next snapshot of a process does to the rows.
	pending map[*process]*statement
	names   int64
	offset  int64
	seen    map[string]int

	vectors, partitioned, patched bool
	// favourites are the statements that a seed draws half of the time, so that rare races happen.
	favourites []int
}

type statement struct {
	kind, text string
	// effect is given the columns that the statement was planned for.
	effect    func(schema.Fields)
	fields    schema.Fields
	ids       []int64
	renumbers bool
	applied   bool
}

func TestDataEvolutionModel(t *testing.T) {
	defer uuid.SetRand(nil)
	var faults [faultKinds]int
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	seen := map[string]int{}
	folder := scratch.Folder(t)
	unmet := func() []string {
		kinds := strings.Fields("insert update copy merge delete overwrite compact materialise reassign job patch blob vector nested index C1 C3 C4 C6 C7 stale rebased")
		return slices.DeleteFunc(kinds, func(kind string) bool { return *keylessSeeds < 40 || seen[kind] > 0 })
	}
	// Any change of the requests changes what a seed does, so a rare kind may take some more.
	for seed, end := *firstSeed, *firstSeed+uint64(*keylessSeeds); (seed < end || (len(unmet()) > 0 && seed < end+200)) && !t.Failed(); seed++ {
		w := &world{random: rand.New(rand.NewPCG(seed, 8)), files: map[string]*file{}, now: time.Now(), faults: &faults, yielded: make(chan struct{})}
		m := &model{world: w, folder: folder, rows: map[int64]cells{}, head: &paimon.Snapshot{}, pending: map[*process]*statement{}, seen: seen}
		uuid.SetRand(rand.NewChaCha8([32]byte(fmt.Appendf(nil, "%032d", seed))))
		w.auditor = m
		m.check(os.RemoveAll(folder))
		m.simulate()
		if w.failure != nil {
			t.Errorf("%s\nseed %d (repeat it with: go test ./integration/faults -run Model -seed %[2]d -keyless-seeds 1 -args -trace): %v", strings.Join(w.trace, "\n"), seed, w.failure)
		}
	}
	t.Logf("%d seeds; snapshots and conflicts: %v; faults: %v", *keylessSeeds, seen, faults[none+1:])
	if len(unmet()) > 0 && !t.Failed() {
		t.Errorf("no seed has met %v", unmet())
	}
}

func (m *model) simulate() {
	pick := func(choices ...any) any { return choices[m.random.IntN(len(choices))] }
	m.vectors = m.random.IntN(2) == 0
	m.partitioned = m.random.IntN(2) == 0
	options := fmt.Sprintf(`'data-evolution.nested-field.enabled' = 'true', 'global-index.column-update-action' = 'IGNORE', 'blob-compaction.enabled' = '%v',
		'data-evolution.row-sidecar.enabled' = '%v', 'data-evolution.row-sidecar.max-selection-ratio' = '1'%v`, pick(true, false), pick(true, false), pick("", ", 'vector.file.format' = 'parquet'"))
	m.patched = m.random.IntN(5) == 0
	if m.patched {
		m.vectors = true
		options = options + ", 'merger.key' = 'id" + map[bool]string{true: ",p"}[m.partitioned] + "'"
	}
	m.favourites = pick([]int{40, 42, 44, 46, 27}, []int{6, 25, 32}, []int{6, 14, 14}, []int{0, 14, 27}, []int{m.random.IntN(choices), m.random.IntN(choices)}).([]int)
	create := fmt.Sprintf(`CREATE TABLE t (id BIGINT NOT NULL, p INT, z BLOB, v VECTOR<INT, 1>, s ROW<x INT, y INT>, a INT, b INT, c INT) %s WITH (`+options+`,
		'row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true',
		'deletion-vectors.enabled' = '%t', 'deletion-vectors.bitmap64' = '%v', 'compaction.min.file-num' = '2', 'file.compression' = 'none', 'target-file-size' = '%v',
		'data-evolution.compaction.split-large-files' = '%v', 'snapshot.num-retained.min' = '%v', 'snapshot.num-retained.max' = '%[6]v', 'merger.orphan-age' = '%v s')`,
		map[bool]string{true: "PARTITIONED BY (p)"}[m.partitioned], m.vectors, pick(true, false), pick("2 kb", "256 mb", "256 mb"), pick(true, false), pick(3, 10, 100), pick(0, 3600))
	m.spawn("create", func(p *process) { m.check(m.run(p, &statement{text: create})) })
	for len(m.processes) > 0 {
		m.step()
	}
	m.faultRate = []float64{0.01, 0.03, 0.08}[m.random.IntN(3)]
	for crowd := 2 + m.random.IntN(3); m.requests < requestsPerSeed && m.failure == nil; m.step() {
		if len(m.processes) < crowd {
			m.spawn("writer", m.act)
		}
	}
	for m.faultRate = 0; len(m.processes) > 0; {
		m.step()
	}
	for _, effect := range m.late {
		_ = effect()
	}
}

// tolerated holds a part of each error with which a writer may end.
var tolerated = append(slices.Clone(explained), "was changed meanwhile", "has just defined", "no stored column", "no column", "already has a column", "keep changing", "keeps committing",
	"no file can be told to be an orphan")

func (m *model) act(p *process) {
	table, err := paimon.Open(context.Background(), &store{world: m.world, process: p}, tableFolder)
	if err == nil && m.random.IntN(map[bool]int{false: 12, true: 4}[m.patched]) == 0 {
		err = m.feed(p, table)
	} else if err == nil {
		s := m.draw(table.Schema.Fields[5:].Names())
		// A patch writes nothing if it changes nothing, as a copy may.
		err = m.run(p, s)
		if err == nil && s.effect != nil && (!m.patched || s.kind != "copy") && !s.applied && (s.ids == nil || slices.ContainsFunc(s.ids, m.has)) {
			m.fail("%s has succeeded without a snapshot", s.text)
		}
	}
	m.log("%s ends: %v", p.name, err)
	if err != nil && !p.mayEndWith(err, tolerated) {
		m.fail("%s ends with: %w", p.name, err)
	}
}

func (m *model) has(id int64) bool { return m.rows[id] != nil }

// conflictLog counts the conflicts that writers report.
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
	log := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(conflictLog(m.seen)), zap.InfoLevel))
	return runtime.Options{StateFolder: m.folder, MemoryBytes: 64 << 20, Log: log, Clock: p}
}

func (m *model) run(p *process, s *statement) error {
	m.log("%s: %s", p.name, s.text)
	parsed, err := sql.Parse("sql", s.text, nil)
	if !m.check(err) {
		return err
	}
	plan, err := config.NewSessionIn(&store{world: m.world, process: p}).Plan(context.Background(), parsed)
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

func (m *model) created(p *process, name string, data []byte) {
	s := &paimon.Snapshot{}
	if _, is := snapshotFolder(name); !is || !m.check(json.Unmarshal(data, s)) || s.Parent() != m.head.UUID {
		return
	}
	table, err := paimon.Open(context.Background(), &store{world: m.world}, tableFolder)
	m.head = s
	if !m.check(err) {
		return
	}
	progress, err := checkpoint.ReadProgress(table, s)
	for m.check(err); m.offset < offsetOf(progress, "a"); m.offset++ {
		id := m.fedID(m.offset)
		m.rows[id] = cells{idField: id, partitionField: id % 3, blobField: m.offset}
		m.seen[map[bool]string{false: "job", true: "patch"}[m.patched]]++
	}
	made := m.pending[p]
	if made == nil {
		made = &statement{}
	} else if m.seen[made.kind]++; made.effect != nil {
		if made.applied {
			m.fail("%s is committed twice", made.text)
		}
		made.effect(made.fields)
		made.applied = true
	}
	m.audit(table, made)
}

func (m *model) audit(table *paimon.Table, made *statement) {
	ctx := context.Background()
	fields := table.Schema.Fields
	m.needs = map[string]bool{}
	table.Store = &store{world: m.world, opened: m.needs}
	state, err := table.Load(ctx, m.head)
	if !m.check(err) {
		return
	}
	view, err := keyless.Load(ctx, table, state)
	if !m.check(err) {
		return
	}
	got := map[int64]cells{}
	rowIDs := map[int64]int64{}
	taken := map[int64]bool{}
	m.check(view.Scan(ctx, view.Groups(), slices.Repeat([]bool{true}, view.Width()), nil, func(row []value.Value) error {
		id := row[0].N
		rowID := row[len(fields)].N
		if before, known := m.rowIDs[id]; got[id] != nil || taken[rowID] || rowID >= *m.head.NextRowID || (known && before != rowID && !made.renumbers) {
			m.fail("after %s, the id %d has the row id %d, and had %d", made.text, id, rowID, before)
		}
		got[id] = cells{}
		rowIDs[id] = rowID
		taken[rowID] = true
		for i, f := range fields {
			numbers := row[i : i+1]
			ids := []int{f.ID}
			if f.Type.Kind.IsNested() {
				numbers = row[i].Members(nil)
				ids = dataevolution.IDs(f)
			} else if n, err := strconv.ParseInt(row[i].S, 10, 64); err == nil {
				numbers = []value.Value{value.Int(n)}
			}
			for at, n := range numbers {
				if n.Valid {
					got[id][ids[at]] = n.N
				}
			}
		}
		return nil
	}))
	want := map[int64]cells{}
	for id, row := range m.rows {
		want[id] = maps.Clone(row)
		maps.DeleteFunc(want[id], func(field int, _ int64) bool { return !slices.Contains(dataevolution.IDs(fields...), field) })
	}
	m.rowIDs = rowIDs
	if !reflect.DeepEqual(got, want) {
		m.fail("snapshot %d, of %s, has\n%v\nand the model\n%v", m.head.ID, made.text, got, want)
	}
	m.auditLookup(view, fields, want)
}

// auditLookup reads through the indexes and the sidecars, which the newest snapshot then needs.
func (m *model) auditLookup(view *keyless.View, fields schema.Fields, rows map[int64]cells) {
	const column = 5
	parsed, err := sql.ParseExpr("filter", "n > 500")
	if !m.check(err) {
		return
	}
	filter := (&expr.Scope{Columns: []expr.Named{{Name: "n", Expr: expr.Column(column, fields[column].Type)}}}).Condition(parsed)
	missing := maps.Clone(rows)
	maps.DeleteFunc(missing, func(_ int64, row cells) bool { return row[fields[column].ID] <= 500 })
	m.check(view.Scan(context.Background(), view.Groups(), keyless.Wanted(view.Width(), filter, expr.Column(0, fields[0].Type)), filter, func(row []value.Value) error {
		if row[column].N == rows[row[0].N][fields[column].ID] {
			delete(missing, row[0].N)
		}
		return nil
	}))
	if len(missing) > 0 {
		m.fail("in snapshot %d, a lookup misses %v", m.head.ID, missing)
	}
}

func (m *model) deleted(name string) {
	// A lookup may ask an older snapshot for the types of an index, and can do without.
	if _, isSnapshot := snapshotFolder(name); m.needs[name] && !isSnapshot {
		m.fail("%s is deleted, and the newest snapshot needs it", name)
	}
}
