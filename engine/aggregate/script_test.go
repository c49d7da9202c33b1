package aggregate

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"merger/engine/internal/testtext"
	"merger/engine/seqgroup"
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// TestScripts runs the scripts in testdata. A script has these commands, each followed by input lines, a line "----"
// and the expected output:
//
//	column [erasable]   Defines the column for the following commands. The first line is a function and a type, as in
//	                    "sum INT". Each further line is an option of the column, as in "distinct = true".
//	apply [as-listed]   Applies inputs to an empty cell, and prints the result. The inputs are applied in every order
//	                    of arrival, and all orders must give the same result, unless the command says "as-listed".
//	history             Applies inputs as listed, and prints the inputs that the hidden state keeps.
//	paimon              Applies inputs as listed, as Paimon does. An input is late if an earlier one is newer.
//
// An input is a sequence number, a verb and a value in JSON, as in "2 add 5". The verbs are add and retract, assign for
// SQL's UPDATE, and erase, which has no value, for a delete of the row.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var column *testColumn
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			lines := strings.Split(d.Input, "\n")
			switch d.Cmd {
			case "column":
				var err error
				column, err = newTestColumn(lines, bySequence, d.HasArg("erasable"))
				if err != nil {
					return "error: " + err.Error()
				}
				return ""
			case "apply":
				if d.HasArg("as-listed") {
					return column.result(lines)
				}
				return column.resultOfAllOrders(lines)
			case "history":
				return column.keptInputs(t, lines)
			case "paimon":
				return column.resultAsPaimon(lines)
			}
			return "unknown command"
		})
	})
}

// bySequence orders inputs by one integer.
var bySequence = seqgroup.Order{}.Then(testtext.Fields("sequence INT"), []int{0}, false)

type testColumn struct {
	*Column
	dataType *schema.Type
}

func newTestColumn(definition []string, order seqgroup.Order, erasable bool) (*testColumn, error) {
	function, typeText, _ := strings.Cut(definition[0], " ")
	field := &schema.Field{Name: "c", Type: testtext.Type(typeText)}
	options := map[string]string{}
	for key, text := range testtext.Options(definition[1:]) {
		options["fields.c."+key] = text
	}
	reader := option.NewReader(options)
	column := New(Spec{
		Function:  function,
		OptionKey: "fields.c.aggregate-function",
		Field:     field,
		Options:   reader,
		Order:     order,
		Erasable:  erasable,
	})
	return &testColumn{Column: column, dataType: &field.Type}, reader.Err()
}

func (c *testColumn) parseInput(line string) (verb string, input Input) {
	words := strings.SplitN(line, " ", 3)
	sequence, err := strconv.ParseInt(words[0], 10, 64)
	if err != nil {
		panic(err)
	}
	input = Input{Retract: words[1] == "retract", Stamp: c.order.Stamp([]value.Value{value.Int(sequence)})}
	if len(words) == 3 {
		input.Value = testtext.Value(c.dataType, words[2])
	}
	return words[1], input
}

func (c *testColumn) applyAll(lines []string) (cell Cell, err error) {
	for _, line := range lines {
		verb, input := c.parseInput(line)
		switch verb {
		case "erase":
			cell, err = c.Erase(cell, input.Stamp)
		case "assign":
			cell = c.Assign(cell, input.Value, input.Stamp)
		default:
			cell, err = c.Apply(cell, input)
		}
		if err != nil {
			return Cell{}, err
		}
	}
	return cell, nil
}

func (c *testColumn) result(lines []string) string {
	cell, err := c.applyAll(lines)
	if err != nil {
		return "error: " + err.Error()
	}
	return testtext.Format(c.dataType, cell.Value)
}

func (c *testColumn) resultOfAllOrders(lines []string) string {
	asListed := c.result(lines)
	for _, order := range testtext.Permutations(lines) {
		if result := c.result(order); result != asListed {
			return fmt.Sprintf("%s as listed, but %s in the order %q", asListed, result, order)
		}
	}
	return asListed
}

func (c *testColumn) keptInputs(t *testing.T, lines []string) string {
	cell, err := c.applyAll(lines)
	if err != nil {
		t.Fatal(err)
	}
	if cell.Hidden == "" {
		return "nothing"
	}
	if !c.keepsHistory {
		return "the sequence " + c.order.FormatStamp(cell.Hidden)
	}
	var kept []string
	for _, entry := range historyOf(cell) {
		verb := "add"
		if entry.retract {
			verb = "retract"
		}
		words := []string{c.order.FormatStamp(entry.stamp), verb, testtext.Format(c.dataType, entry.input)}
		kept = append(kept, strings.Join(words, " "))
	}
	return strings.Join(kept, "\n")
}

func (c *testColumn) resultAsPaimon(lines []string) string {
	var cell PaimonCell
	newestStamp := ""
	for _, line := range lines {
		_, input := c.parseInput(line)
		late := c.order.CompareStamps(input.Stamp, newestStamp) < 0
		if !late {
			newestStamp = input.Stamp
		}
		var err error
		cell, err = c.ApplyAsPaimon(cell, input, late)
		if err != nil {
			return "error: " + err.Error()
		}
	}
	return testtext.Format(c.dataType, cell.Value)
}
