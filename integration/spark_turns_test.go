//go:build interop

package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// The engines, in the order in which they take their turns.
const (
	mergersTurn = iota
	sparksTurn
	pypaimonsTurn
	engineCount
)

// sharedTable is a data-evolution table that merger, Spark and pypaimon change in turn, with a model of its rows.
type sharedTable struct {
	*threeEngines
	name string
	// model holds the rows that the table must have, by id. A row lacks the columns that are NULL.
	model map[int]map[string]any
	// valueColumns names the columns that updates choose from.
	valueColumns []string
	// nextID is the id of the next row to insert.
	nextID int
}

// runSQL runs a statement on merger or on Spark.
func (s *sharedTable) runSQL(engine int, statement string) {
	if engine == sparksTurn {
		s.spark(statement)
	} else {
		s.sql(statement)
	}
}

// insert adds six rows, with the given value in the column a.
func (s *sharedTable) insert(engine, value int) {
	var rows []map[string]any
	var tuples []string
	for range 6 {
		id := s.nextID
		s.nextID++
		s.model[id] = map[string]any{"id": id, "p": id % 2, "a": value}
		rows = append(rows, s.model[id])
		tuples = append(tuples, fmt.Sprintf("(%d, %d, %d)", id, id%2, value))
	}
	if engine == pypaimonsTurn {
		s.python("insert", s.name, rows)
		return
	}
	s.runSQL(engine, "INSERT INTO "+s.name+" (id, p, a) VALUES "+strings.Join(tuples, ", "))
}

func (s *sharedTable) delete(engine int, ids []int) {
	for _, id := range ids {
		delete(s.model, id)
	}
	if engine == pypaimonsTurn {
		s.python("delete", s.name, ids)
		return
	}
	s.runSQL(engine, "DELETE FROM "+s.name+whereIDIn(ids))
}

func (s *sharedTable) update(engine int, ids []int, column string, value int) {
	for _, id := range ids {
		if s.model[id] != nil {
			s.model[id][column] = value
		}
	}
	if engine == pypaimonsTurn {
		s.python("update", s.name, column, ids, value)
		return
	}
	s.runSQL(engine, fmt.Sprint("UPDATE ", s.name, " SET ", column, " = ", value, whereIDIn(ids)))
}

func whereIDIn(ids []int) string {
	var list []string
	for _, id := range ids {
		list = append(list, strconv.Itoa(id))
	}
	return " WHERE id IN (" + strings.Join(list, ", ") + ")"
}

// wantedRows returns the model as JSON lines.
func (s *sharedTable) wantedRows() (rows []string) {
	for _, row := range s.model {
		full := map[string]any{"id": row["id"], "p": row["p"]}
		for _, column := range s.valueColumns {
			full[column] = row[column]
		}
		text, err := json.Marshal(full)
		s.must(err)
		rows = append(rows, string(text))
	}
	return rows
}

// takeTurn lets the next engine change the table. In each step, every engine has one turn. The steps repeat in a cycle
// of six: insert, update, delete, update, maintenance, update. pypaimon has no maintenance, and updates instead.
func (s *sharedTable) takeTurn(turn int, random *rand.Rand) {
	const insertStep, deleteStep, maintenanceStep, stepsPerCycle = 0, 2, 4, 6
	const turnThatAddsAColumn = 9
	engine := turn % engineCount
	step := turn / engineCount % stepsPerCycle
	cycle := turn / engineCount / stepsPerCycle
	column := s.valueColumns[random.IntN(len(s.valueColumns))]
	ids := random.Perm(s.nextID)[:min(s.nextID, 3)]
	switch {
	case step == insertStep:
		s.insert(engine, turn)
	case step == deleteStep:
		s.delete(engine, ids)
	case step == maintenanceStep && engine != pypaimonsTurn:
		byCycleAndEngine := [][]string{{"reassign_row_id", "compact"}, {"compact", "materialize_deletion_vectors"}}
		s.runSQL(engine, "CALL sys."+byCycleAndEngine[cycle][engine]+"(`table` => 'default."+s.name+"')")
	case turn == turnThatAddsAColumn:
		s.sql("ALTER TABLE " + s.name + " ADD c BIGINT")
		s.valueColumns = append(s.valueColumns, "c")
		s.update(engine, ids, "c", 100+turn)
	default:
		s.update(engine, ids, column, 100+turn)
	}
}

// merger, Spark and pypaimon change one table in turn. After every turn, merger must read the rows of the model. After
// each of merger's turns, the other two engines must read those rows too. merger creates a table without partitions,
// and Spark creates a table with partitions.
func testThreeEnginesTakeTurns(e *threeEngines) {
	const turns = 36
	for creator, partitioning := range []string{mergersTurn: "", sparksTurn: "PARTITIONED BY (p)"} {
		s := &sharedTable{
			threeEngines: e,
			name:         fmt.Sprint("turns", creator),
			model:        map[int]map[string]any{},
			valueColumns: []string{"a", "b"},
		}
		s.runSQL(creator, "CREATE TABLE "+s.name+" (id INT, p INT, a BIGINT, b BIGINT) "+partitioning+withDataEvolution)
		random := rand.New(rand.NewPCG(uint64(creator), 3))
		for turn := range turns {
			s.takeTurn(turn, random)
			got := s.sql("SELECT * FROM " + s.name)
			if !sameRows(s.T, fmt.Sprint("the model, after turn ", turn), got, s.wantedRows()) {
				return
			}
			if turn%engineCount == mergersTurn || turn == turns-1 {
				s.allAgree(fmt.Sprint("turn ", turn), s.name)
			}
		}
		s.sql("CALL sys.expire_snapshots('default." + s.name + "', 1)")
		s.sql("CALL sys.remove_orphan_files('default." + s.name + "', '2999-01-01 00:00:00')")
		s.allAgree("expiry", s.name)
	}
}
