// Package star generates the job and the changes of the benchmark of joins, which some tests use too.
//
// Four Kafka topics carry the Debezium changes of a shop: orders, customers, products and payments. The job joins each
// order to its customer, to its product and to the totals of its payments. Every change picks its row uniformly, so
// each checkpoint touches rows all over each state.
//
// A Stream is not safe for concurrent use.
package star

import (
	"fmt"
	"math/rand/v2"
)

// The tables, which are also the indexes of their topics.
const (
	orders = iota
	customers
	products
	payments
	tableCount
)

// Action is a kind of change.
type Action int

// The actions. An action on a deleted row is dropped, except that ReplaceCustomer brings the customer back.
const (
	AddOrder Action = iota
	AddPayment
	ChangeQuantity
	// MoveOrder gives an order another customer and another quantity.
	MoveOrder
	ChangeAmount
	DeleteOrder
	DeletePayment
	// ReplaceCustomer changes a customer's name, city and tier.
	ReplaceCustomer
	DeleteCustomer
	ReplaceProduct
	// ChangeEmail changes nothing but a customer's email.
	ChangeEmail
)

// perMille is the share of each action in the usual mix.
var perMille = [...]int{
	AddOrder: 340, AddPayment: 320, ChangeQuantity: 234, MoveOrder: 26, ChangeAmount: 20, DeleteOrder: 10,
	DeletePayment: 10, ReplaceCustomer: 37, DeleteCustomer: 2, ReplaceProduct: 1,
}

// row holds what a row's columns are derived from. The zero row does not exist.
type row struct {
	// amount is an order's quantity, a customer's tier, or the cents of a product or a payment. It is at least 1.
	amount int32
	// parent is an order's customer, a payment's order, a customer's name, or a product's category.
	parent int32
	// other is an order's product, or a customer's city.
	other int32
	// token makes the row's texts and times.
	token uint32
}

func (r row) exists() bool { return r.amount > 0 }

type change struct {
	id            int
	before, after row
	// number counts the changes before this one.
	number int
}

// Stream is an endless series of changes. Two streams of the same size give the same changes.
type Stream struct {
	random *rand.Rand
	// initial holds how many customers and products are inserted before any other change.
	initial [tableCount]int
	// mix has each action as often as its share says.
	mix    []Action
	tables [tableCount][]row
	drawn  int
}

// NewStream returns a stream with a twentieth as many customers as size, and a tenth as many products as customers. Its
// first size changes leave nearly a third as many orders.
func NewStream(size int) *Stream {
	s := &Stream{random: rand.New(rand.NewPCG(1, 2))}
	s.initial[customers] = max(1, size/20)
	s.initial[products] = max(1, size/200)
	for action, share := range perMille {
		for range share {
			s.mix = append(s.mix, Action(action))
		}
	}
	return s
}

// Only makes all later changes, apart from the initial inserts, of one kind.
func (s *Stream) Only(action Action) { s.mix = []Action{action} }

func (s *Stream) next() (table int, c change) {
	for c.before == c.after {
		table, c = s.draw()
	}
	if c.id == len(s.tables[table]) {
		s.tables[table] = append(s.tables[table], row{})
	}
	s.tables[table][c.id] = c.after
	c.number = s.drawn
	s.drawn++
	return table, c
}

// draw returns a change, which may leave its row as it is.
func (s *Stream) draw() (table int, c change) {
	for table, count := range s.initial {
		if len(s.tables[table]) < count {
			return table, s.insert(table)
		}
	}
	action := s.mix[s.random.IntN(len(s.mix))]
	table = action.table()
	switch {
	case len(s.tables[orders]) == 0:
		return orders, s.insert(orders)
	case action == AddOrder || action == AddPayment || len(s.tables[table]) == 0:
		return table, s.insert(table)
	}
	c.id = int(s.anyID(table))
	c.before = s.tables[table][c.id]
	if c.before.exists() || action == ReplaceCustomer {
		c.after = action.apply(c.before, s.newRow(table))
	}
	return table, c
}

func (a Action) table() int {
	switch a {
	case AddOrder, ChangeQuantity, MoveOrder, DeleteOrder:
		return orders
	case AddPayment, ChangeAmount, DeletePayment:
		return payments
	case ReplaceProduct:
		return products
	default:
		return customers
	}
}

// apply returns a row after an update or a delete, which takes its new values from a random row.
func (a Action) apply(r, random row) row {
	switch a {
	case ChangeQuantity, ChangeAmount:
		r.amount = random.amount
	case MoveOrder:
		r.amount = random.amount
		r.parent = random.parent
	case ReplaceCustomer, ReplaceProduct:
		random.token = r.token
		return random
	case ChangeEmail:
		r.token = random.token
	default:
		return row{}
	}
	return r
}

func (s *Stream) insert(table int) change {
	return change{id: len(s.tables[table]), after: s.newRow(table)}
}

func (s *Stream) anyID(table int) int32 { return s.random.Int32N(int32(len(s.tables[table]))) }

func (s *Stream) newRow(table int) row {
	const quantities, tiers, names, cities, categories, prices = 20, 5, 1_000_000, 500, 50, 10_000
	below := s.random.Int32N
	token := s.random.Uint32()
	switch table {
	case orders:
		return row{1 + below(quantities), s.anyID(customers), s.anyID(products), token}
	case customers:
		return row{1 + below(tiers), below(names), below(cities), token}
	case products:
		return row{1 + below(prices), below(categories), 0, token}
	}
	return row{1 + below(prices), s.anyID(orders), 0, token}
}

// SummedColumns lists the table's columns whose sums Totals gives.
var SummedColumns = []string{"qty", "tier", "worth", "payments", "paid"}

// Totals returns the number of rows, and the sums of SummedColumns, of a table that has all changes so far. It is the
// JSON line that TotalsQuery gives.
func (s *Stream) Totals() string {
	var rows, quantities, tiers, worth, paymentCount, paid int64
	for _, order := range s.tables[orders] {
		if order.exists() {
			rows++
			quantities += int64(order.amount)
			tiers += int64(s.tables[customers][order.parent].amount)
			worth += int64(order.amount) * int64(s.tables[products][order.other].amount)
		}
	}
	for _, payment := range s.tables[payments] {
		if payment.exists() && s.tables[orders][payment.parent].exists() {
			paymentCount++
			paid += int64(payment.amount)
		}
	}
	const format = `{"n":%d,"qty":%d,"tier":%d,"worth":%d,"payments":%d,"paid":%d}`
	return fmt.Sprintf(format, rows, quantities, tiers, worth, paymentCount, paid)
}
