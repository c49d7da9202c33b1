package integration

import (
	"fmt"
	"strings"
	"testing"
)

// mergeStory is a short history of a table t. Each story is about a bug that users of other systems have met.
type mergeStory struct {
	name string
	// columns defines the columns that follow op, which is the row kind, and k, which is the primary key.
	columns string
	options string
	steps   []storyStep
}

// storyStep is one step of a story. Each step runs a new process, which rebuilds its state from the table.
type storyStep func(*lake)

// insertEvents commits events. They are rows of a VALUES clause: the row kind, the key, and then the story's columns.
func insertEvents(rows string) storyStep { return runSQL("INSERT INTO t VALUES " + rows) }

func runSQL(statement string) storyStep {
	return func(l *lake) { l.sql(statement) }
}

func expectError(statement string, phrases ...string) storyStep {
	return func(l *lake) { l.failsSQL(0, statement, phrases...) }
}

// expectRows checks the table's rows, in key order and without the column op.
func expectRows(want string) storyStep {
	return func(l *lake) {
		var columns []string
		for _, line := range l.sql("DESCRIBE t")[1:] {
			columns = append(columns, parse(line).(map[string]any)["name"].(string))
		}
		l.expect("SELECT "+strings.Join(columns, ", ")+" FROM t ORDER BY k", want)
	}
}

func TestMergeStories(t *testing.T) {
	t.Parallel()
	for _, story := range mergeStories {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.sql(fmt.Sprintf(`CREATE TABLE t (op STRING, k INT PRIMARY KEY NOT ENFORCED, %s)
				WITH ('bucket' = '1', 'rowkind.field' = 'op', %s)`, story.columns, story.options))
			for _, step := range story.steps {
				step(l)
			}
		})
	}
}

var mergeStories = []mergeStory{
	{
		name:    "a delete remembers its sequence",
		columns: "s INT, v STRING",
		options: sequenceGroup("s", "v") + ", 'partial-update.remove-record-on-sequence-group' = 's'",
		steps: []storyStep{
			insertEvents("('+I', 1, 5, 'a')"),
			insertEvents("('-D', 1, 9, 'a'), ('+I', 2, 1, 'other')"),
			runSQL(compactT),
			insertEvents("('+I', 1, 7, 'b')"),
			expectRows("2,1,other"),
			insertEvents("('+I', 1, 10, 'c')"),
			expectRows("1,10,c 2,1,other"),
		},
	},
	{
		name:    "compaction does not change first_value",
		columns: "s INT, v STRING",
		options: sequenceGroup("s", "v") + andAggregate("v", "first_value"),
		steps: []storyStep{
			insertEvents("('+I', 1, 30, 'c'), ('+I', 1, 10, 'a')"),
			runSQL(compactT),
			insertEvents("('+I', 1, 20, 'b')"),
			expectRows("1,30,a"),
		},
	},
	{
		name:    "a late event counts in a sum",
		columns: "s INT, n INT, v STRING",
		options: sequenceGroup("s", "n,v") + andAggregate("n", "sum"),
		steps: []storyStep{
			insertEvents("('+I', 1, 2, 10, 'new')"),
			insertEvents("('+I', 1, 1, 5, 'old')"),
			expectRows("1,2,15,new"),
		},
	},
	{
		name:    "a commit has only retractions",
		columns: "s INT, n INT",
		options: sequenceGroup("s", "n") + andAggregate("n", "sum"),
		steps: []storyStep{
			insertEvents("('+I', 1, 1, 10)"),
			insertEvents("('-U', 1, 1, 3), ('-U', 1, 1, 4)"),
			expectRows("1,1,3"),
			runSQL(compactT),
			expectRows("1,1,3"),
		},
	},
	{
		name:    "an update comes in a later commit than its insert",
		columns: "s INT, n INT",
		options: sequenceGroup("s", "n") + andAggregate("n", "sum"),
		steps: []storyStep{
			insertEvents("('+I', 1, 1, 10)"),
			insertEvents("('-U', 1, 1, 10), ('+U', 1, 2, 7)"),
			expectRows("1,2,7"),
		},
	},
	{
		name:    "an update does not remove the row as a delete would",
		columns: "s INT, a STRING, t INT, b STRING",
		options: sequenceGroup("s", "a") + ", 'fields.t.sequence-group' = 'b'" +
			", 'partial-update.remove-record-on-sequence-group' = 's'",
		steps: []storyStep{
			insertEvents("('+I', 1, 1, 'x', 1, 'kept')"),
			insertEvents("('-U', 1, 1, 'x', NULL, NULL), ('+U', 1, 2, 'y', NULL, NULL)"),
			expectRows("1,2,y,1,kept"),
		},
	},
	{
		name:    "a row without its owner is hidden, but keeps its other columns",
		columns: "s INT, a STRING, t INT, b STRING",
		options: sequenceGroup("s", "a") + ", 'fields.t.sequence-group' = 'b', 'merger.row-owner' = 's'",
		steps: []storyStep{
			insertEvents("('+I', 1, NULL, NULL, 1, 'kept')"),
			expectRows(""),
			insertEvents("('+I', 1, 1, 'x', NULL, NULL)"),
			insertEvents("('-D', 1, 2, 'x', NULL, NULL)"),
			runSQL(compactT),
			expectRows(""),
			insertEvents("('+I', 1, 3, 'z', NULL, NULL)"),
			expectRows("1,3,z,1,kept"),
		},
	},
	{
		name:    "an INT sum overflows",
		columns: "n INT",
		options: aggregation + andAggregate("n", "sum"),
		steps: []storyStep{
			insertEvents("('+I', 1, 2147483647)"),
			expectError("INSERT INTO t VALUES ('+I', 2, 1), ('+I', 1, 1)", "row 2", `key {"k":1}`, "column n",
				"overflow"),
			expectRows("1,2147483647"),
		},
	},
	{
		name:    "a DECIMAL sum overflows",
		columns: "n DECIMAL(20, 0)",
		options: aggregation + andAggregate("n", "sum"),
		steps: []storyStep{
			insertEvents("('+I', 1, 99999999999999999999)"),
			expectError("INSERT INTO t VALUES ('+I', 1, 1)", "overflow", "DECIMAL(20, 0)"),
			expectRows("1,99999999999999999999"),
		},
	},
	{
		name:    "a distinct listagg compares whole items",
		columns: "v STRING",
		options: aggregation + andAggregate("v", "listagg") + ", 'fields.v.distinct' = 'true'",
		steps: []storyStep{
			insertEvents("('+I', 1, 'red')"),
			insertEvents("('+I', 1, 're'), ('+I', 1, 'red')"),
			expectRows(`1,"red,re"`),
		},
	},
	{
		name:    "bytes are compared by value",
		columns: "c ARRAY<BYTES>, m MAP<BYTES, INT>",
		options: aggregation + andAggregate("c", "collect") + andAggregate("m", "merge_map") +
			", 'fields.c.distinct' = 'true'",
		steps: []storyStep{
			insertEvents("('+I', 1, ARRAY[X'01'], MAP[X'01', 1])"),
			insertEvents("('+I', 1, ARRAY[X'01'], MAP[X'01', 2])"),
			expectRows(`1,"[""AQ==""]","{""AQ=="":2}"`),
		},
	},
	{
		name:    "count-limit stops only new nested keys",
		columns: "r ARRAY<ROW<i INT, n INT>>",
		options: aggregation + andAggregate("r", "nested_update") +
			", 'fields.r.nested-key' = 'i', 'fields.r.count-limit' = '1'",
		steps: []storyStep{
			insertEvents("('+I', 1, ARRAY[ROW(1, 1)])"),
			insertEvents("('+I', 1, ARRAY[ROW(2, 2), ROW(1, 3)])"),
			expectRows(`1,"[{""i"":1,""n"":3}]"`),
		},
	},
	{
		name:    "nested rows that UPDATE has set keep their keys",
		columns: "r ARRAY<ROW<i INT, n INT>>",
		options: aggregation + andAggregate("r", "nested_update") + ", 'fields.r.nested-key' = 'i'",
		steps: []storyStep{
			insertEvents("('+I', 1, NULL)"),
			runSQL("UPDATE t SET r = ARRAY[ROW(3, 0), ROW(2, 0), ROW(1, 0)]"),
			insertEvents("('+I', 1, ARRAY[ROW(3, 7)])"),
			expectRows(`1,"[{""i"":1,""n"":0},{""i"":2,""n"":0},{""i"":3,""n"":7}]"`),
		},
	},
	{
		name:    "a damaged bitmap is refused before it is stored",
		columns: "b BYTES",
		options: aggregation + andAggregate("b", "rbm32"),
		steps: []storyStep{
			expectError("INSERT INTO t VALUES ('+I', 1, X'0102')", "not a serialised RoaringBitmap"),
			expectRows(""),
		},
	},
	{
		name:    "UPDATE sets values and keeps sequences",
		columns: "s INT, n INT, v STRING",
		options: sequenceGroup("s", "n,v") + andAggregate("n", "sum"),
		steps: []storyStep{
			insertEvents("('+I', 1, 5, 10, 'a'), ('+I', 2, 5, 10, 'a')"),
			runSQL("UPDATE t SET n = n * 2, v = NULL WHERE k = 1"),
			expectRows("1,5,20, 2,5,10,a"),
			insertEvents("('+I', 1, 4, 1, 'late')"),
			expectRows("1,5,21, 2,5,10,a"),
			expectError("UPDATE t SET k = 3", "key column k"),
		},
	},
	{
		name:    "DELETE remembers sequences",
		columns: "s INT, n INT",
		options: sequenceGroup("s", "n") + andAggregate("n", "sum"),
		steps: []storyStep{
			insertEvents("('+I', 1, 5, 10), ('+I', 2, 5, 10)"),
			runSQL("DELETE FROM t WHERE k < 2"),
			insertEvents("('+I', 2, 6, 1)"),
			runSQL(compactT),
			insertEvents("('+I', 1, 5, 3)"),
			expectRows("2,6,11"),
			insertEvents("('+I', 1, 6, 7)"),
			expectRows("1,6,7 2,6,11"),
		},
	},
	{
		name:    "a tombstone is kept for ever by default",
		columns: "s INT",
		options: "'sequence.field' = 's'",
		steps: []storyStep{
			insertEvents("('-D', 1, 9), ('+I', 2, 1)"),
			runSQL(compactT),
			insertEvents("('+I', 1, 7)"),
			expectRows("2,1"),
		},
	},
	{
		name:    "a tombstone expires",
		columns: "s INT",
		options: "'sequence.field' = 's', 'merger.tombstone-ttl' = '0 ms'",
		steps: []storyStep{
			insertEvents("('-D', 1, 9)"),
			expectRows(""),
			insertEvents("('+I', 1, 7)"),
			expectRows("1,7"),
		},
	},
	{
		name:    "a retraction would make a NOT NULL column null",
		columns: "s INT, v STRING NOT NULL",
		options: sequenceGroup("s", "v"),
		steps: []storyStep{
			insertEvents("('+I', 1, 1, 'a')"),
			expectError("INSERT INTO t VALUES ('-D', 1, 2, 'a')", "NOT NULL column v"),
			expectRows("1,1,a"),
		},
	},
}
