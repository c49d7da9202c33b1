package exec

import (
	"context"

	"merger/internal/plan"
	"merger/internal/value"
)

// Visitor receives rows one by one. A row is valid only during the call, and must not be changed.
type Visitor = func(row []value.Value) error

// QueryFunc calls visit with each row of a query. Package batch has the implementation.
type QueryFunc func(ctx context.Context, query plan.Node, visit Visitor) error
