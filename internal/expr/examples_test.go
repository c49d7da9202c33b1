package expr_test

import "testing"

// These tests show each family of functions at work. integration/testdata/expressions has many more cases, whose
// results come from Flink.

func TestLogicHasThreeValues(t *testing.T) {
	check(t, `
		TRUE AND NULL => null
		FALSE AND NULL => false
		TRUE OR NULL => true
		NOT NULL => null
		1 = NULL => null
		1 IN (2, NULL) => null
		1 IN (1, NULL) => true
		1 IS DISTINCT FROM NULL => true
		n IS NOT DISTINCT FROM NULL => true
		ok IS FALSE => false
		2 BETWEEN 1 AND 2 => true
		COALESCE(NULL, 2, 3) => 2
		NULLIF(1, 1) => null
		GREATEST(1, 2.5) => 2.5
		CASE 2 WHEN 1 THEN 'a' WHEN 2, 3 THEN 'b' END => b
		CASE WHEN FALSE THEN 1 END => null`)
}

func TestOnlyTheNeededOperandsAreEvaluated(t *testing.T) {
	check(t, `
		FALSE AND 1 / 0 = 1 => false
		TRUE OR 1 / 0 = 1 => true
		CASE WHEN TRUE THEN 1 ELSE 1 / 0 END => 1
		COALESCE(1, 1 / 0) => 1
		NULL AND 1 / 0 = 1 !! division by zero`)
}

func TestTextFunctionsCountCharactersFromOne(t *testing.T) {
	check(t, `
		CHAR_LENGTH('日本語') => 3
		SUBSTRING('日本語です', 2, 2) => 本語
		SUBSTRING('abcde' FROM -2) => de
		POSITION('語' IN '日本語') => 3
		LOCATE('a', 'banana', 3) => 4
		OVERLAY('abcde' PLACING 'XY' FROM 2 FOR 3) => aXYe
		LEFT('abc', 2) || RIGHT('abc', 1) => abc
		CHAR_LENGTH(LEFT('abc', -1)) => 0
		CHAR_LENGTH(LEFT('abc', -9223372036854775808)) => 0
		LPAD('7', 4, 'ab') => aba7
		RPAD('abcde', 2, '.') => ab
		TRIM(LEADING '0' FROM '0070') => 70
		CONCAT('a', NULL) => null
		CONCAT_WS('-', 'a', NULL, 'b') => a-b
		SPLIT_INDEX('a,b,c', ',', 1) => b
		REPEAT('ab', 100000000) !! more than 64 MiB`)
}

func TestPatterns(t *testing.T) {
	check(t, `
		'a.c' LIKE 'a_c' => true
		'abc' LIKE 'a.%' => false
		'10%' LIKE '10!%' ESCAPE '!' => true
		REGEXP_EXTRACT('id=42', '(\w+)=(\d+)', 2) => 42
		REGEXP_REPLACE('a1b22', '\d+', '$0') => a$0b$0
		STR_TO_MAP('a=1,b') => {"a":"1","b":null}
		REGEXP(s, '(') !! cannot be used`)
}

func TestArraysMapsAndRows(t *testing.T) {
	check(t, `
		ARRAY[10, 20][1] => 10
		ARRAY[10, 20][3] => null
		ARRAY[10, 20][0] !! no element 0
		ARRAY_SORT(ARRAY[2, 3, 1], FALSE) => [3,2,1]
		ARRAY_SLICE(ARRAY[1, 2, 3, 4], 2, -2) => [2,3]
		ARRAY_UNION(ARRAY[1, 2], ARRAY[2, 3]) => [1,2,3]
		MAP['a', 1, 'b', 2, 'a', 3] => {"a":3,"b":2}
		MAP['a', 1]['b'] => null
		CARDINALITY(MAP['a', 1, 'b', 2]) => 2
		CAST(ROW(1, 'a') AS ROW<id INT, name STRING>).name => a`)
}

func TestJSON(t *testing.T) {
	check(t, `
		JSON_VALUE('{"a": [1, {"b": "x"}]}', '$.a[1].b') => x
		JSON_VALUE('{"a": [1]}', '$.a') => null
		JSON_VALUE('{}', 'lax $.a' DEFAULT 'empty' ON EMPTY DEFAULT 'error' ON ERROR) => empty
		JSON_VALUE('{}', 'strict $.a' DEFAULT 'empty' ON EMPTY DEFAULT 'error' ON ERROR) => error
		JSON_VALUE('{}', '$.a' ERROR ON ERROR) !! finds nothing
		JSON_QUERY('{"a": [1, 2]}', '$.a') => [1,2]
		JSON_EXISTS('{"a": 1}', '$.a') => true
		'[1]' IS JSON OBJECT => false
		JSON_OBJECT('b' VALUE JSON_ARRAY(1, NULL), 'a' VALUE NULL) => {"a":null,"b":[1]}`)
}

func TestBindingReportsMistakes(t *testing.T) {
	check(t, `
		prize !! did you mean price?
		r.z !! the ROW has no field z
		UPER(s) !! did you mean UPPER?
		SUBSTR(n) !! it takes (text, integer, optional integer)
		CONCAT(n) !! it takes (text, …)
		JSON_VALUE(s, s) !! must be a constant
		SUM(n) !! the aggregate SUM is not allowed here
		s -> INT !! the column c is INT, and cannot take STRING`)
}

func TestResultTypesFollowFlink(t *testing.T) {
	for text, want := range map[string]string{
		"1":                   "INT",
		"3000000000":          "BIGINT",
		"12.50":               "DECIMAL(4, 2)",
		"1E0":                 "DOUBLE",
		"n + big":             "BIGINT",
		"n / 2":               "INT",
		"price + 1.5":         "DECIMAL(11, 4)",
		"price * f":           "DOUBLE",
		"ROUND(price, 1)":     "DECIMAL(8, 1)",
		"COALESCE(n, price)":  "DECIMAL(14, 4)",
		"ARRAY[n, big, NULL]": "ARRAY<BIGINT>",
	} {
		if got := mustBind(t, text).Type.String(); got != want {
			t.Errorf("%s has the type %s, want %s", text, got, want)
		}
	}
}
