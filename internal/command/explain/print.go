package explain

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"merger/engine/partialupdate"
	"merger/internal/command/output"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A Timeline is the history of one key. Each of its steps is one insert, update or delete that a source's record (a
// Kafka record, or a line of a file) holds for the key. A step is committed if the table's newest snapshot includes its
// record.

// Print prints what each step has done, and then the row that the table has.
func (t *Timeline) Print(out io.Writer, format output.Format, log *zap.Logger) error {
	columns := "time@ source record kind group effect changes committed?"
	cellsOf := cellsForPrograms
	if format == output.Table {
		columns = "time@ record group effect changes"
		cellsOf = cellsForPeople
	}
	printer := output.NewPrinter(out, format, paimon.ListFields(columns))
	for i := range t.steps {
		s := &t.steps[i]
		for _, effect := range s.effects {
			row := append([]value.Value{value.FromTime(time.UnixMilli(s.millis))}, cellsOf(s, effect)...)
			if err := printer.Print(row); err != nil {
				return err
			}
		}
	}
	if err := printer.Finish(); err != nil {
		return err
	}
	conclusion := output.Printable(t.conclusion())
	// A program expects rows of one shape, so the conclusion goes to the log instead.
	if format != output.Table {
		log.Info(strings.TrimSpace(conclusion))
		return nil
	}
	_, err := fmt.Fprint(out, "\n", conclusion)
	return err
}

func cellsForPrograms(s *step, effect partialupdate.Effect) []value.Value {
	return []value.Value{
		value.Text(s.Source),
		value.Text(s.shortPlace()),
		value.Text(s.kind.String()),
		value.Text(effect.Group),
		value.Text(effect.Why),
		value.Text(strings.Join(effect.Changes, "; ")),
		value.Bool(s.committed),
	}
}

func cellsForPeople(s *step, effect partialupdate.Effect) []value.Value {
	record := s.shortPlace()
	if s.kind != value.Insert {
		record += " " + s.kind.String()
	}
	if !s.committed {
		record += "\nnot committed"
	}
	return []value.Value{
		value.Text(record),
		value.Text(effect.Group),
		value.Text(wrap(effect.Why)),
		value.Text(strings.Join(effect.Changes, "\n")),
	}
}

// wrap breaks a text into lines, so that one long reason does not widen the whole printed table.
func wrap(text string) string {
	const width = 44
	lines := []string{""}
	for word := range strings.FieldsSeq(text) {
		last := &lines[len(lines)-1]
		if *last == "" || len(*last)+len(word) < width {
			*last = strings.TrimSpace(*last + " " + word)
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n")
}

// shortPlace names the step's record, as in orders.jsonl:7 or orders/0@7.
func (s *step) shortPlace() string {
	if s.snapshotID != 0 {
		return fmt.Sprint("snapshot ", s.snapshotID)
	}
	if s.Path != "" {
		return fmt.Sprint(filepath.Base(s.Path), ":", s.Offset)
	}
	return fmt.Sprint(s.Topic, "/", s.Partition, "@", s.Offset)
}

// conclusion compares the key's row in the table with the row that merging the committed steps gives.
func (t *Timeline) conclusion() string {
	if t.snapshotID == 0 {
		return t.table.Name + " has no snapshot yet.\n"
	}
	snapshot := fmt.Sprintf("Snapshot %d of %s", t.snapshotID, t.table.Name)
	if t.queries != nil {
		return snapshot + " has " + t.formatRow(t.stored) + "\n" + strings.Join(t.queries, ".\n") + ".\n" +
			"So the history shows commits, and not records. merger verify compares the table with its sources.\n"
	}
	if slices.Equal(t.stored, t.recomputed) {
		return snapshot + " has what the committed events give: " + t.formatRow(t.stored) + "\n"
	}
	text := snapshot + " has " + t.formatRow(t.stored) + "\n"
	text += "The committed events give " + t.formatRow(t.recomputed) + "\n"
	const otherCauses = "the job may have changed since it read these events, or have run INSERT … VALUES, " +
		"or the table may have been adopted"
	for _, cause := range append(t.causes, otherCauses) {
		text += "  note: " + cause + "\n"
	}
	return text
}

func (t *Timeline) formatRow(row []value.Value) string {
	if row == nil {
		return "no row"
	}
	return string(value.AppendObject(nil, t.table.Schema.Fields, row))
}
