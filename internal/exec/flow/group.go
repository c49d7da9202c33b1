package flow

import "merger/internal/plan"

func newGrouping(*step, *plan.Aggregate) operator { panic("flow: not built yet") }
