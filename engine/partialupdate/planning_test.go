package partialupdate

import (
	"strings"
	"testing"
)

func rulesOf(t *testing.T, columns, options string) *Rules {
	var s script
	if err := s.define(append([]string{columns}, strings.Split(options, "; ")...), true); err != nil {
		t.Fatal(err)
	}
	return s.rules
}

func TestWhatAFeedNeeds(t *testing.T) {
	const (
		columns = "a INT, b INT, s INT"
		sums    = "merge-engine = aggregation; fields.default-aggregate-function = sum"
		group   = "merge-engine = partial-update; fields.s.sequence-group = a"
	)
	type needs struct{ oldValues, inputs, valueInInputs, sharesWithB, everyVersion bool }
	for options, want := range map[string]needs{
		"":                              {inputs: true, valueInInputs: true, sharesWithB: true},
		"merge-engine = partial-update": {inputs: true, valueInInputs: true},
		group:                           {inputs: true, valueInInputs: true},
		group + ",b":                    {inputs: true, valueInInputs: true, sharesWithB: true},
		group + "; fields.a.aggregate-function = sum": {oldValues: true, inputs: true},
		sums:                            {oldValues: true},
		sums + "; ignore-delete = true": {everyVersion: true},
		sums + "; fields.a.ignore-retract = true":             {everyVersion: true},
		sums + "; fields.a.aggregate-function = max":          {oldValues: true, inputs: true, valueInInputs: true},
		sums + "; fields.s.aggregate-function = last_value":   {oldValues: true, inputs: true, sharesWithB: true},
		sums + "; aggregation.remove-record-on-delete = true": {oldValues: true, inputs: true, sharesWithB: true},
	} {
		rules := rulesOf(t, columns, options)
		withA := []int{0, 1}
		got := needs{
			oldValues:     rules.NeedsOldValues(withA),
			inputs:        rules.NeedsInputs(withA),
			valueInInputs: rules.IsNeededInInputs(1),
			sharesWithB:   rules.ShareInputs(withA, []int{0, 2}),
			everyVersion:  rules.IgnoresRetractions(withA),
		}
		if got != want {
			t.Errorf("%s: a feed of the column a needs %+v, want %+v", options, got, want)
		}
	}
}

func TestWhichTablesRememberHistory(t *testing.T) {
	for options, want := range map[string]bool{
		"":                            false,
		"merge-engine = aggregation":  false,
		"merge-engine = first-row":    true,
		"ignore-delete = true":        true,
		"ignore-update-before = true": true,
		"rowkind.field = kind":        true,
	} {
		if got := rulesOf(t, "kind STRING", options).RemembersHistory(); got != want {
			t.Errorf("%q: got %t", options, got)
		}
	}
}
