package flow

import "merger/internal/plan"

func newRanking(*step, *plan.Rank) operator { panic("flow: not built yet") }
