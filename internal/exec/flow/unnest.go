package flow

import "merger/internal/plan"

func newUnnesting(*plan.Unnest, Receiver) Receiver { panic("flow: not built yet") }
