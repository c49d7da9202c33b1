package flow

import "merger/internal/plan"

func newJoin(*step, *plan.Join) operator { panic("flow: not built yet") }
