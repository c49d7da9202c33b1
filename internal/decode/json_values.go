package decode

import (
	"math"
	"strconv"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// jsonOptions are the options that the JSON formats share.
type jsonOptions struct {
	Spec
	isoTimes      bool
	lenient       bool
	failOnMissing bool
	// fromTree follows the change formats, which respell the numbers in STRING columns.
	fromTree bool
	// zeroDates reads MySQL's 0000-00-00 as null.
	zeroDates bool
	// debezium reads its encodings. Declared has those that the user gives, in options that start with prefix.
	debezium bool
	declared map[string]*wire
	prefix   string
}

// readRow reads an object over row: the fields that it lacks stay as they are.
func (r *valueReader) readRow(row []value.Value) error {
	if r.peek() != '{' {
		r.fail("expected an object")
		return r.err
	}
	if r.Evolves {
		if err := r.checkGrowth(); err != nil {
			return err
		}
	}
	if err := r.object(r.root, row); r.err == nil {
		return err
	}
	return r.err
}

func (r *valueReader) object(n *node, row []value.Value) error {
	var seen []bool
	if r.failOnMissing {
		seen = make([]bool, len(row))
	}
	previous := -1
	for more := r.enter('}'); more; more = r.more('}') {
		if seen == nil {
			var left bool
			if previous, left = r.quickMembers(n, row, previous); left {
				break
			}
		}
		i := r.member(n, previous)
		if i < 0 {
			r.skip()
			continue
		}
		v, err := r.value(n.members[i])
		if err != nil {
			if err = r.tolerate(within(n.typ.Fields[i].Name, err)); err != nil {
				return err
			}
		} else if !v.Valid && r.MarkNulls && n == r.root {
			v = value.Cleared
		}
		if row[i], previous = v, i; seen != nil {
			seen[i] = true
		}
	}
	for i := range seen {
		if !seen[i] {
			return &fieldError{n.typ.Fields[i].Name, "it is missing, and 'fail-on-missing-field' is set"}
		}
	}
	return nil
}

// member reads a name, and returns its place in n or -1.
func (r *valueReader) member(n *node, previous int) int {
	if likely := n.follows[previous+1]; likely < len(n.quick) && r.peek() != 0 &&
		strings.HasPrefix(value.View(r.data[r.at:]), n.quick[likely].spelling) {
		r.at += len(n.quick[likely].spelling)
		return likely
	}
	i, known := n.byName[r.name()]
	if !known {
		return -1
	}
	n.follows[previous+1] = i
	return i
}

// tolerate swallows a bad value if parse errors are ignored. The scanner is already past it.
func (r *valueReader) tolerate(err error) error {
	if !r.lenient || r.err != nil {
		return err
	}
	r.Ignored(err)
	return nil
}

// value returns NULL with any error.
func (r *valueReader) value(n *node) (value.Value, error) {
	if n.decoded {
		if v, handled, err := r.encoded(n); handled {
			return v, err
		}
	}
	t := n.typ
	var v value.Value
	var text string
	c, ok := r.peek(), false
	switch {
	case c == '"':
		text = r.text()
		if v, ok = r.scratch.fromText(text, t, r.isoTimes); !ok && r.zeroDates && isZeroDate(text, t) {
			r.Ignored(&fieldError{cause: "MySQL's date " + value.Excerpt(text) + " has no meaning, and is read as null"})
			return value.Value{}, nil
		}
		ok = ok && (t.Kind != schema.Decimal || !r.debezium || n.wire != nil || !isAmbiguous(text, t))
	case isNumberStart(c):
		number := r.number()
		text = number.text
		v, ok = r.fromNumber(&number, t)
	case c != '{' && c != '[':
		if text = r.word(); text == "null" {
			return value.Value{}, nil
		}
		if t.Kind == schema.Boolean || t.Kind.IsText() {
			v, ok = r.scratch.fromText(text, t, false)
		}
	case t.Kind.IsText():
		return value.Text(value.View(r.walk([]byte{}, 0))), nil
	case t.Kind.IsNested() && (c == '[') == (t.Kind == schema.Array):
		return r.nested(n)
	default:
		text = value.View(r.skip())
	}
	switch {
	case ok:
		return v, nil
	case r.debezium && n.wire == nil:
		return r.selfEvident(text, c, t)
	}
	return value.Value{}, misfit(text, t, r.isoTimes)
}

func isZeroDate(text string, t *schema.Type) bool {
	return (t.Kind == schema.Date || t.Kind.IsTimestamp()) && len(text) >= len("0000-00-00") &&
		text[4] == '-' && text[7] == '-' && (text[5:7] == "00" || text[8:10] == "00")
}

func (r *valueReader) fromNumber(n *number, t *schema.Type) (value.Value, bool) {
	switch k := t.Kind; {
	case k.IsInteger() && n.whole && n.exact:
		return value.Int(n.digits), value.Wrap(n.digits, k) == n.digits
	case k == schema.Double:
		return value.Float(n.float()), true
	case k == schema.Decimal && n.exact:
		return value.Int(n.digits).Rescale(t.Scale-n.scale, t.Precision), true
	case (k == schema.Int || k == schema.BigInt) && !n.whole:
		f := n.float()
		return value.Int(int64(f)), math.Abs(f) < 1<<63 && value.Wrap(int64(f), k) == int64(f)
	case k.IsText() && r.fromTree:
		return value.Text(r.scratch.keep(n.respelt(r.scratch))), true
	case k.IsBytes():
		return value.Value{}, false
	}
	return r.scratch.fromText(n.text, t, false)
}

func (r *valueReader) nested(n *node) (value.Value, error) {
	var members []value.Value
	var err error
	switch n.typ.Kind {
	case schema.Row:
		members = make([]value.Value, len(n.members))
		err = r.object(n, members)
	case schema.Array:
		for more := r.enter(']'); more && err == nil; more = err == nil && r.more(']') {
			var v value.Value
			if v, err = r.value(n.members[0]); err != nil {
				err = r.tolerate(within("["+strconv.Itoa(len(members)+1)+"]", err))
			}
			members = append(members, v)
		}
	default:
		members, err = r.entries(n.members[1])
	}
	if err != nil {
		return value.Value{}, err
	}
	return value.Text(r.scratch.keep(value.AppendNested(r.scratch, members))), nil
}

// entries reads a map. The last of two equal keys wins.
func (r *valueReader) entries(n *node) ([]value.Value, error) {
	var members []value.Value
	places := map[string]int{}
	for more := r.enter('}'); more; more = r.more('}') {
		key := r.name()
		v, err := r.value(n)
		if err != nil {
			if err = r.tolerate(within("["+value.Excerpt(key)+"]", err)); err != nil {
				return nil, err
			}
		}
		if at, repeated := places[key]; repeated {
			members[at] = v
		} else {
			members, places[key] = append(members, value.Text(key), v), len(members)+1
		}
	}
	return members, nil
}
