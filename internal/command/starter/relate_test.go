package starter

import (
	"fmt"
	"strings"
	"testing"
)

// expectTables checks which topics share a table. In want, a child is in brackets, as in "orders+[items] users".
func expectTables(t *testing.T, want string, topics ...*topic) {
	t.Helper()
	tables, err := planTables(topics)
	if err != nil {
		t.Fatal(err)
	}
	var described []string
	for _, table := range tables {
		var entities []string
		for _, s := range table.sources {
			if s.isChild {
				entities = append(entities, "["+s.entity+"]")
			} else {
				entities = append(entities, s.entity)
			}
		}
		described = append(described, strings.Join(entities, "+"))
	}
	if got := strings.Join(described, " "); got != want {
		t.Errorf("got the tables %s, want %s", got, want)
	}
}

func TestWhichChangeStreamsShareATable(t *testing.T) {
	orders := func() *topic { return changesOf(t, "orders", "id", `{"id":1,"customer_id":1,"order_no":1}`) }
	plain := func(table string) *topic { return changesOf(t, table, "id", `{"id":1}`) }
	child := func(table string) *topic { return changesOf(t, table, "id", `{"id":1,"order_id":1}`) }

	expectTables(t, "customers orders+[items]+[payments]",
		plain("customers"), child("items"), orders(), child("payments"))
	expectTables(t, "orders customers", orders(), plain("customers"))
	expectTables(t, "customers+[orders]", plain("customers"), orders())
	expectTables(t, "users products", plain("users"), plain("products"))
	expectTables(t, "orders+details", changesOf(t, "details", "order_id", `{"order_id":1}`), orders())
	expectTables(t, "orders+[lines]", orders(), changesOf(t, "lines", "order_id n", `{"order_id":1,"n":1}`))
	expectTables(t, "t_order+[t_payment]", plain("t_order"), child("t_payment"))
	expectTables(t, "cancelled_orders payments", plain("cancelled_orders"), child("payments"))
	expectTables(t, "orders orders payments", orders(), orders(), child("payments"))
	expectTables(t, "products orders+[order_items]", plain("products"), orders(),
		changesOf(t, "order_items", "id", `{"id":1,"product_id":1,"order_id":1}`))

	// The values do not fit, or the field refers to something other than the key.
	expectTables(t, "orders payments", orders(), changesOf(t, "payments", "id", `{"id":1,"order_id":"A-7"}`))
	expectTables(t, "orders payments", orders(), changesOf(t, "payments", "id", `{"id":1,"order_no":1}`))
	// A name that two database tables share for their keys proves nothing.
	expectTables(t, "stock prices",
		changesOf(t, "stock", "sku", `{"sku":1}`), changesOf(t, "prices", "sku", `{"sku":1}`))

	var many []string
	for id := range childrenMax + 1 {
		many = append(many, fmt.Sprintf(`{"id":%d,"order_id":1}`, id))
	}
	expectTables(t, "orders clicks", orders(), changesOf(t, "clicks", "id", many...))
}

func TestWhichPlainTopicsShareATable(t *testing.T) {
	orders := func() *topic { return topicOf(t, "shop.orders.v1", `{"id":1,"user_id":5}`) }
	expectTables(t, "orders+payments", orders(), topicOf(t, "payments", `{"order_id":2}`))
	expectTables(t, "orders+[payments]", orders(), topicOf(t, "payments", `{"id":8,"order_id":1}`))
	expectTables(t, "orders clicks", orders(), topicOf(t, "clicks", `{"id":1,"user_id":5}`))
	expectTables(t, "profiles+scores", topicOf(t, "profiles", `{"user_id":1}`), topicOf(t, "scores", `{"user_id":1}`))
}

func TestAGivenKeyMergesAllTopics(t *testing.T) {
	on := func(key string, sampled *topic) *topic {
		sampled.mergeKey = key
		return sampled
	}
	expectTables(t, "a+b", on("id", topicOf(t, "a", `{"id":1}`)), on("id", topicOf(t, "b", `{"id":2}`)))
	expectTables(t, "stock", on("sku", topicOf(t, "stock", `{"id":1,"sku":"a"}`)))
	expectTables(t, "sales+[refunds]",
		on("sale", changesOf(t, "refunds", "id", `{"id":1,"sale":5}`)),
		on("id", changesOf(t, "sales", "id", `{"id":1}`)))
}
