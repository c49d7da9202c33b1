package command

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"merger/config"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
)

// Explain prints what each event of a key has done, and then the row that the table has.
func (r *Runner) Explain(ctx context.Context, plan *config.Job, table *catalog.Table, key *runtime.Key) error {
	options := r.Options
	options.UntilCaughtUp = true
	job, err := runtime.Open(plan, options)
	if err != nil {
		return err
	}
	defer job.Close()
	timeline, err := job.Explain(ctx, key)
	if err != nil {
		return err
	}
	names := "time@ source record kind group effect changes committed?"
	spell := stepForPrograms
	if r.Format == output.Table {
		names = "time@ record group effect changes"
		spell = stepForPeople
	}
	out := output.NewPrinter(r.Out, r.Format, paimon.ListFields(names))
	for _, step := range timeline.Steps {
		for _, effect := range step.Effects {
			row := []value.Value{value.FromTime(time.UnixMilli(step.Millis))}
			if err := out.Print(append(row, spell(&step, effect)...)); err != nil {
				return err
			}
		}
	}
	if err := out.Finish(); err != nil {
		return err
	}
	// Programs get rows of one shape, so the conclusion is then for whoever reads the log.
	text := output.Printable(conclude(table, timeline))
	if r.Format != output.Table {
		r.Log.Info(strings.TrimSpace(text))
		return nil
	}
	_, err = fmt.Fprint(r.Out, "\n", text)
	return err
}

func stepForPrograms(s *runtime.Step, e partialupdate.Effect) []value.Value {
	return []value.Value{
		value.Text(s.Source), value.Text(shortPlace(s.Stream, s.Offset)), value.Text(s.Kind.String()),
		value.Text(e.Group), value.Text(e.Why), value.Text(strings.Join(e.Changes, "; ")), value.Bool(s.Committed),
	}
}

func stepForPeople(s *runtime.Step, e partialupdate.Effect) []value.Value {
	record := shortPlace(s.Stream, s.Offset)
	if s.Kind != value.Insert {
		record += " " + s.Kind.String()
	}
	if !s.Committed {
		record += "\nnot committed"
	}
	return []value.Value{value.Text(record), value.Text(e.Group), value.Text(wrap(e.Why)), value.Text(strings.Join(e.Changes, "\n"))}
}

// wrap keeps a long reason from widening a whole table.
func wrap(text string) string {
	const width = 44
	lines := []string{""}
	for word := range strings.FieldsSeq(text) {
		if last := &lines[len(lines)-1]; *last == "" || len(*last)+len(word) < width {
			*last = strings.TrimSpace(*last + " " + word)
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n")
}

func shortPlace(s source.Stream, offset int64) string {
	if s.Path != "" {
		return fmt.Sprint(filepath.Base(s.Path), ":", offset)
	}
	return fmt.Sprint(s.Topic, "/", s.Partition, "@", offset)
}

func conclude(table *catalog.Table, t *runtime.Timeline) string {
	spell := func(row []value.Value) string {
		if row == nil {
			return "no row"
		}
		return string(value.AppendObject(nil, table.Schema.Fields, row))
	}
	switch {
	case t.Snapshot == 0:
		return table.Name + " has no snapshot yet.\n"
	case slices.Equal(t.Stored, t.Recomputed):
		return fmt.Sprintf("Snapshot %d of %s has what the committed events give: %s\n", t.Snapshot, table.Name, spell(t.Stored))
	}
	text := fmt.Sprintf("Snapshot %d of %s has %s\nThe committed events give %s\n", t.Snapshot, table.Name, spell(t.Stored), spell(t.Recomputed))
	for _, note := range append(t.Notes, "the job may have been another when it read them, or have inserted values, or the table may have been adopted") {
		text += "  note: " + note + "\n"
	}
	return text
}
