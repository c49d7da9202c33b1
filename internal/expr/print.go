package expr

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// If each of several nested views uses a column of the view below it twice, the SQL text of the merged expression
// doubles in length with each view. These limits bound the time and the memory for printing one expression.
const (
	printedCallsMax      = 1000
	printedCharactersMax = 2000
)

// precedence is how tightly an operator binds its operands. The levels are those of the parser.
type precedence int

const (
	orPrecedence precedence = iota
	andPrecedence
	notPrecedence
	comparisonPrecedence
	sumPrecedence
	productPrecedence
	signPrecedence
	// atomPrecedence is for text that never needs parentheses, such as a name or f(x).
	atomPrecedence
)

// fragment is the SQL text of a subexpression.
type fragment struct {
	text string
	// precedence is that of the outermost operator in the text.
	precedence precedence
}

func atom(text string) fragment { return fragment{text, atomPrecedence} }

// operand returns the text, in parentheses if its operator binds less tightly than its parent requires.
func (f fragment) operand(required precedence) string {
	if f.precedence < required {
		return "(" + f.text + ")"
	}
	return f.text
}

// commaList joins fragments with commas.
func commaList(fragments []fragment) string {
	texts := make([]string, len(fragments))
	for i, f := range fragments {
		texts[i] = f.text
	}
	return strings.Join(texts, ", ")
}

// SQL prints e for people to read, as in EXPLAIN. Column i is printed as columnNames[i], or as $i if it has no name.
// Constants are printed as they are after constant folding. The text of a very large expression is cut short with "…".
func (e *Expr) SQL(columnNames []string) string {
	p := printer{columnNames: columnNames, callsLeft: printedCallsMax}
	return p.print(e).text
}

// printer is the state of one call of Expr.SQL.
type printer struct {
	columnNames []string
	callsLeft   int
}

func (p *printer) print(e *Expr) fragment {
	var printed fragment
	switch {
	case e.isConstant:
		printed = formatConstant(&e.Type, e.Eval(nil))
	case e.call == nil:
		printed = atom(p.columnName(e.Reads[0]))
	case p.callsLeft == 0:
		printed = atom("…")
	default:
		p.callsLeft--
		args := make([]fragment, len(e.call.args))
		for i, arg := range e.call.args {
			args[i] = p.print(arg)
		}
		printed = e.call.operator.format(args)
	}
	if end := runeOffset(printed.text, printedCharactersMax); end < len(printed.text) {
		printed.text = printed.text[:end] + "…"
	}
	return printed
}

func (p *printer) columnName(index int) string {
	if index >= len(p.columnNames) || p.columnNames[index] == "" {
		return "$" + strconv.Itoa(index)
	}
	// In a join, a column's name starts with that of its table.
	parts := strings.Split(p.columnNames[index], ".")
	if slices.ContainsFunc(parts, func(part string) bool { return sql.QuoteNameIfNeeded(part) != part }) {
		return sql.QuoteNames(p.columnNames[index])
	}
	return p.columnNames[index]
}

// formatConstant prints a value as a SQL literal.
func formatConstant(t *schema.Type, v value.Value) fragment {
	kind := t.Kind
	switch {
	case !v.Valid:
		return atom("NULL")
	case kind.IsText():
		return atom(sql.QuoteText(v.S))
	case kind.IsBytes():
		return atom(fmt.Sprintf("X'%x'", v.S))
	case kind.IsNested():
		var members []fragment
		for i, member := range v.Members(nil) {
			members = append(members, formatConstant(t.Member(i), member))
		}
		return formatFunction(kind.String(), members)
	}
	text := string(value.AppendPlain(nil, t, v))
	switch {
	case kind == schema.Boolean:
		return atom(strings.ToUpper(text))
	case kind == schema.TimestampLTZ, kind.IsFloat() && !value.IsFinite(v.Float()):
		return formatCast("CAST", atom(sql.QuoteText(text)), *t) // SQL has no literal for these values.
	case isTemporal(kind):
		return atom(kind.String() + " " + sql.QuoteText(strings.Replace(text, "T", " ", 1)))
	case kind.IsFloat() && !strings.Contains(text, "E"):
		text += "E0" // Without an exponent, the literal would be a DECIMAL.
	}
	if strings.HasPrefix(text, "-") {
		return fragment{text, signPrecedence}
	}
	return atom(text)
}

func formatCast(name string, arg fragment, t schema.Type) fragment {
	return atom(name + "(" + arg.text + " AS " + t.Nullable().String() + ")")
}

var infixPrecedences = map[string]precedence{
	"OR": orPrecedence, "AND": andPrecedence,
	"=": comparisonPrecedence, "<>": comparisonPrecedence, "IS DISTINCT FROM": comparisonPrecedence,
	"<": comparisonPrecedence, "<=": comparisonPrecedence, ">": comparisonPrecedence, ">=": comparisonPrecedence,
	"+": sumPrecedence, "-": sumPrecedence,
	"*": productPrecedence, "/": productPrecedence, "%": productPrecedence, "||": productPrecedence,
}

// formatInfix prints a left-associative operator between two or more operands.
func formatInfix(name string, args []fragment) fragment {
	level := infixPrecedences[name]
	texts := []string{args[0].operand(level)}
	for _, arg := range args[1:] {
		texts = append(texts, arg.operand(level+1))
	}
	return fragment{strings.Join(texts, " "+name+" "), level}
}

// formatFunction prints name(args), or name[args] for the constructors that take square brackets.
func formatFunction(name string, args []fragment) fragment {
	if name == "ARRAY" || name == "MAP" {
		return atom(name + "[" + commaList(args) + "]")
	}
	return atom(name + "(" + commaList(args) + ")")
}

// formatCall prints a call that the script has written. The parser turns special syntax, such as CASE or x BETWEEN a
// AND b, into plain calls, and formatCall restores that syntax.
func formatCall(node *sql.Call, args []fragment) fragment {
	for i := range args {
		if word, isKeyword := keywordOf(node.Args[i]); isKeyword {
			args[i] = atom(word)
		}
	}
	name := node.Name
	if _, isInfix := infixPrecedences[name]; isInfix && len(args) == 2 {
		return formatInfix(name, args)
	}
	switch name {
	case "+", "-":
		return fragment{name + args[0].operand(atomPrecedence), signPrecedence}
	case "NOT":
		return fragment{"NOT " + args[0].operand(sumPrecedence), notPrecedence}
	case "IS NULL", "IS TRUE", "IS FALSE", "IS JSON", "IN", "BETWEEN", "LIKE":
		return fragment{args[0].operand(sumPrecedence) + " " + formatPredicate(name, args[1:]), comparisonPrecedence}
	case "[]":
		return atom(args[0].operand(atomPrecedence) + "[" + args[1].text + "]")
	case "CAST", "TRY_CAST":
		return formatCast(name, args[0], *node.Type)
	case "CASE":
		return formatCase(args)
	}
	if sql.IsNiladic(name) {
		return atom(name)
	}
	if text, hasKeywords := formatKeywordArguments(node, args); hasKeywords {
		return atom(name + "(" + text + ")")
	}
	return formatFunction(name, args)
}

// formatPredicate prints what follows the first operand of IN, BETWEEN, LIKE or IS.
func formatPredicate(name string, rest []fragment) string {
	switch {
	case name == "IN":
		return "IN (" + commaList(rest) + ")"
	case name == "BETWEEN":
		return "BETWEEN " + rest[0].operand(sumPrecedence) + " AND " + rest[1].operand(sumPrecedence)
	case name == "LIKE" && len(rest) == 2:
		return "LIKE " + rest[0].operand(sumPrecedence) + " ESCAPE " + rest[1].operand(sumPrecedence)
	case len(rest) == 1:
		return strings.TrimSpace(name + " " + rest[0].operand(sumPrecedence))
	}
	return name
}

func formatCase(args []fragment) fragment {
	last := len(args) - 1
	words := []string{"CASE"}
	for branch := range slices.Chunk(args[:last], 2) {
		words = append(words, "WHEN", branch[0].text, "THEN", branch[1].text)
	}
	words = append(words, "ELSE", args[last].text, "END")
	return atom(strings.Join(words, " "))
}

// formatKeywordArguments prints the arguments of a function that separates them with keywords instead of commas.
func formatKeywordArguments(node *sql.Call, args []fragment) (text string, hasKeywords bool) {
	last := len(args) - 1
	switch node.Name {
	case "EXTRACT":
		return args[0].text + " FROM " + args[1].text, true
	case "TRIM":
		return args[0].text + " " + args[1].text + " FROM " + args[2].text, true
	case "FLOOR", "CEIL", "CEILING":
		return args[0].text + " TO " + args[last].text, len(args) == 2
	case "POSITION":
		text = args[0].operand(sumPrecedence) + " IN " + args[1].text
		if len(args) == 3 {
			text += " FROM " + args[2].text
		}
		return text, true
	case "JSON_VALUE", "JSON_QUERY", "JSON_EXISTS":
		return formatJSONSearch(node, args), true
	case "JSON_ARRAY":
		if len(args) == 0 {
			return "", true
		}
		return commaList(args[:last]) + " " + args[last].text + " ON NULL", true
	case "JSON_OBJECT":
		var members []fragment
		for member := range slices.Chunk(args[:last], 2) {
			members = append(members, atom(member[0].text+" VALUE "+member[1].text))
		}
		return commaList(members) + " " + args[last].text + " ON NULL", true
	}
	return "", false
}

// formatJSONSearch prints the arguments of JSON_VALUE, JSON_QUERY or JSON_EXISTS.
func formatJSONSearch(node *sql.Call, args []fragment) string {
	text := args[0].text + ", " + args[pathArg].text
	if node.Type != nil {
		text += " RETURNING " + node.Type.String()
	}
	switch args[wrapperArg].text {
	case "WITH":
		text += " WITH ARRAY WRAPPER"
	case "CONDITIONAL":
		text += " WITH CONDITIONAL ARRAY WRAPPER"
	}
	clause := func(i int, event string) string {
		switch {
		case isBareNull(node.Args[i]):
			return ""
		case slices.Contains([]string{"ERROR", "NULL", "TRUE", "FALSE"}, args[i].text):
			return " " + args[i].text + " ON " + event
		}
		return " DEFAULT " + args[i].text + " ON " + event
	}
	return text + clause(onEmptyArg, "EMPTY") + clause(onErrorArg, "ERROR")
}
