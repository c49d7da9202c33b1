package expr_test

import (
	"math"
	"math/big"
	"strconv"
	"testing"

	"merger/internal/expr"
)

func TestCastKeepsAValueOrFails(t *testing.T) {
	check(t, `
		CAST(4294967297 AS INT) !! cannot cast 4294967297 to INT
		CAST(-129 AS TINYINT) !! -129
		CAST(127.9 AS TINYINT) => 127
		CAST(-2.9E0 AS INT) => -2
		CAST(9223372036854775808E0 AS BIGINT) !! range
		CAST(-9223372036854775808E0 AS BIGINT) => -9223372036854775808
		CAST(18446744073709551617 AS BIGINT) !! 18446744073709551617
		CAST(CAST('NaN' AS DOUBLE) AS INT) !! NaN
		CAST(CAST('Infinity' AS DOUBLE) AS DECIMAL(38, 0)) !! Infinity
		CAST(CAST('Infinity' AS DOUBLE) AS FLOAT) => Infinity
		CAST(1E40 AS FLOAT) !! 1.0E40
		CAST('1e40' AS FLOAT) !! 1e40
		CAST(12345.67 AS DECIMAL(6, 2)) !! 12345.67 to DECIMAL(6, 2)
		CAST('12345.67' AS DECIMAL(6, 2)) !! 12345.67
		CAST(9999.995 AS DECIMAL(6, 2)) !! 9999.995
		CAST(TRUE AS DECIMAL(2, 2)) !! range
		CAST(2.555 AS DECIMAL(6, 2)) => 2.56
		CAST(900719925474099.35 AS DOUBLE) => 9.007199254740994E14
		CAST('-0.9' AS INT) => 0
		CAST('128.5' AS TINYINT) !! range
		CAST('maybe' AS BOOLEAN) !! "maybe"
		CAST('abcde' AS VARCHAR(4)) => abcd
		CAST(X'ff' AS STRING) !! not UTF-8
		CAST('2026-02-31 08:00:00' AS TIMESTAMP) !! no such day
		CAST('2026-01-31 and more' AS DATE) !! and more
		CAST('26-01-31' AS DATE) !! ambiguous
		CAST('2026-02' AS DATE) => 2026-02-01
		CAST('2026-01-31T23:00:00-05:00' AS DATE) => 2026-01-31
		CAST('2026-01-31T08:00:00+02:00' AS TIMESTAMP_LTZ(0)) => 2026-01-31T06:00:00Z
		CAST('2026-01-31T08:00:00+02:00' AS TIMESTAMP(0)) => 2026-01-31T15:00:00
		CAST('2026-01-31 08:00' AS TIMESTAMP_LTZ(0)) => 2026-01-30T23:00:00Z
		CAST('08:00:00.250' AS TIME(3)) => 08:00:00.250
		CAST(TIMESTAMP '1969-12-31 23:59:59.5' AS TIMESTAMP(0)) => 1969-12-31T23:59:59
		CAST(ARRAY[1, 300] AS ARRAY<TINYINT>) !! 300
		CAST(MAP[1.1, 'a', 1.2, 'b'] AS MAP<INT, STRING>) !! two of its keys
		TRY_CAST(ARRAY[1, 300] AS ARRAY<TINYINT>) => null
		TRY_CAST(1E40 AS FLOAT) => null
		TRY_CAST(2147483647 + 1 AS BIGINT) !! overflow
		1E999 !! 1E999
		DATE '2026-01-31 08:00:00' !! time of day`)
}

func TestAssignmentKeepsAValueOrFails(t *testing.T) {
	check(t, `
		12345.67 -> DECIMAL(6, 2) !! column c: 12345.67 does not fit DECIMAL(6, 2)
		12345.67E0 -> DECIMAL(6, 2) !! column c: 12345.67
		12345 -> DECIMAL(6, 2) !! column c: 12345
		1.005 -> DECIMAL(6, 2) => 1.01
		1E40 -> FLOAT !! column c: 1.0E40
		16777217 -> FLOAT !! column c: 16777217
		16777218 -> FLOAT => 1.6777218E7
		100000000000 -> FLOAT => 1.0E11
		3.14159265358979 -> FLOAT => 3.1415927
		9007199254740993 -> DOUBLE !! 9007199254740993
		12345678901234567.89 -> DOUBLE => 1.2345678901234568E16
		1234567890123456789.01 -> DOUBLE !! 1234567890123456789.01
		'abcd1' -> VARCHAR(4) !! column c: "abcd1" does not fit VARCHAR(4)
		'abcd1' -> CHAR(4) !! CHAR(4)
		'日本語で' -> VARCHAR(4) => 日本語で
		'abcd  ' -> VARCHAR(4) => abcd
		X'0102' -> VARBINARY(1) !! 2 bytes
		X'01' -> BINARY(2) => AQA=
		ARRAY['a', 'bc'] -> ARRAY<VARCHAR(1)> !! column c: "bc"
		MAP['k', ROW(100.0)] -> MAP<STRING, ROW<n DECIMAL(2, 0)>> !! column c: 100.0
		TIMESTAMP '2026-01-31 08:00:00.123456' -> TIMESTAMP(3) => 2026-01-31T08:00:00.123
		TIME '08:00:00.250' -> TIME(3) => 08:00:00.250
		TIMESTAMP '2026-01-31 08:00:00.123456' -> TIME(6) !! milliseconds
		1767225600 * 1000 -> BIGINT !! column c: overflow: 1767225600 * 1000 does not fit INT`)
}

func TestArithmeticDoesNotOverflowSilently(t *testing.T) {
	check(t, `
		2147483647 + 1 !! overflow
		CAST(100 AS TINYINT) + CAST(100 AS TINYINT) !! TINYINT
		-(-2147483648) !! overflow
		ABS(-9223372036854775808) !! ABS(-9223372036854775808)
		ROUND(2147483647, -1) !! overflow
		ROUND(9223372036854775807, -19) !! overflow
		ROUND(2147483647, -100) => 0
		ROUND(1.7E308, -308) !! overflow
		ROUND(99999999999999999999999999999999999999, -1) !! overflow
		99999999999999999999999999999999999999 + 1 !! DECIMAL(38, 0)
		99999999999999999999.0 * 99999999999999999999.0 !! overflow
		99999999999999999999999999999999999999 / 0.1 !! overflow
		1E308 * 10 !! overflow
		CAST(3E38 AS FLOAT) + CAST(3E38 AS FLOAT) !! FLOAT
		CAST('Infinity' AS DOUBLE) + 1 => Infinity
		1E0 / -0E0 !! division by zero
		1E0 % 0 !! division by zero
		9007199254740993 * 1E0 => 9.007199254740992E15
		EXP(1000) !! EXP(1000.0)
		POWER(10, 400) !! POWER(10.0, 400.0)
		LN(0) !! undefined
		DATE '9999-12-31' + INTERVAL '1' DAY !! overflow
		TIMESTAMP '2026-01-31 08:00:00' - INTERVAL '3000' YEAR !! overflow
		TIMESTAMPADD(DAY, 9223372036854775807, DATE '2026-01-31') !! overflow
		TIMESTAMPADD(YEAR, 4611686018427387904, DATE '2026-01-31') !! overflow
		DATE '2026-01-31' + INTERVAL '213503982335' DAY !! 213503982335
		TIMESTAMP '2026-01-31 08:00:00' + INTERVAL '1.5' SECOND => 2026-01-31T08:00:01.500
		TIMESTAMP '2026-01-31 08:00:00' + INTERVAL '0.0001' SECOND !! 0.0001
		TIME '23:00:00' + INTERVAL '2' HOUR => 01:00:00
		CEIL(DATE '9999-12-31' TO YEAR) !! overflow
		TIMESTAMPDIFF(SECOND, DATE '1900-01-01', DATE '2026-01-01') !! 3976214400
		TIMESTAMPDIFF(SECOND, TIMESTAMP '2026-01-31 08:00:00.0009', TIMESTAMP '2026-01-31 08:00:01.0001') => 0`)
}

func TestIntegerArithmeticIsExactOrFails(t *testing.T) {
	// The square of 3037000499 is the largest square that fits a BIGINT.
	edges := []int64{
		0, 1, -1, 2, -3, 3037000499, 3037000500, -3037000500, 1 << 32, -1 << 31, math.MaxInt64, math.MinInt64,
	}
	operators := map[string]func(result, a, b *big.Int) *big.Int{
		"+": (*big.Int).Add, "-": (*big.Int).Sub, "*": (*big.Int).Mul, "/": (*big.Int).Quo, "%": (*big.Int).Rem,
	}
	operand := func(n int64) string { return "CAST(" + strconv.FormatInt(n, 10) + " AS BIGINT)" }
	for operator, exact := range operators {
		for _, a := range edges {
			for _, b := range edges[1:] {
				want := exact(new(big.Int), big.NewInt(a), big.NewInt(b))
				outcome := " => " + want.String()
				if !want.IsInt64() {
					outcome = " !! overflow"
				}
				check(t, operand(a)+operator+operand(b)+outcome)
			}
		}
	}
}

func TestComparisonsTruncateNeitherSide(t *testing.T) {
	check(t, `
		2 >= '2.5' => false
		2 < '4294967297' => true
		CAST(3 AS DECIMAL(38, 0)) > '2.5' => true
		CAST(16777216 AS FLOAT) = 16777217 => false
		DATE '2026-01-31' < '2026-01-31 08:00:00' => true
		DATE '2026-01-31' = '2026-01-31' => true
		TIME '08:00:00' < '08:00:00.5' => true
		TRUE = 'yes' => true
		TRUE = 'maybe' !! maybe
		1 = '1' !! cannot be compared`)
}

func TestFunctionsReadWholeTextsAndRealDates(t *testing.T) {
	check(t, `
		UNIX_TIMESTAMP('2026-01-31 08:00:00+02:00') => 1769839200
		UNIX_TIMESTAMP('2026-01-31 08:00:00.9+02:00', 'yyyy-MM-dd HH:mm:ss') => 1769839200
		UNIX_TIMESTAMP('2026-01-31T15:00:00') => 1769839200
		UNIX_TIMESTAMP('1969-12-31 23:59:59.5Z') => -1
		UNIX_TIMESTAMP('2026-02-31 08:00:00') !! 2026-02-31
		UNIX_TIMESTAMP('2026-01-31 08:00:00 EST') !! EST
		UNIX_TIMESTAMP('2026-01-31 08:00:00', 'yyyy-MM-dd') !! yyyy-MM-dd
		UNIX_TIMESTAMP('') => null
		TO_TIMESTAMP('2026-01-31T08:00:00') => 2026-01-31T08:00:00.000
		TO_TIMESTAMP('2026-02-31 08:00:00') => null
		TO_TIMESTAMP('31/01/2026 08:00 +0200', 'dd/MM/yyyy HH:mm Z') => 2026-01-31T15:00:00.000
		TO_TIMESTAMP('1/2/2026 1:05 pm', 'dd/MM/yyyy hh:mm a') => 2026-02-01T13:05:00.000
		TO_TIMESTAMP('31/01/2026 13:05', 'dd/MM/yyyy hh:mm') => 2026-01-31T13:05:00.000
		TO_TIMESTAMP('31/01/26', 'dd/MM/yyyy') => null
		TO_TIMESTAMP('2026-01-02 08:00:00', 'yyyy-dd-MM') => null
		TO_TIMESTAMP('2026-01-02 08:00:00', 'yyyy-MM-dd') => 2026-01-02T08:00:00.000
		TO_TIMESTAMP_LTZ('2026-01-31 08:00:00+02:00') => 2026-01-31T06:00:00.000Z
		TO_TIMESTAMP_LTZ('2026-01-31 08:00Z', 'yyyy-MM-dd HH:mmX', 'Asia/Shanghai') => 2026-01-31T08:00:00.000Z
		TO_TIMESTAMP_LTZ(1767225600.123E0, 0) => 2026-01-01T00:00:00.123Z
		TO_TIMESTAMP_LTZ(CAST('NaN' AS DOUBLE), 0) !! NaN
		TO_TIMESTAMP_LTZ(9223372036854775807, 0) !! 9223372036854775807
		TO_DATE('31/02/2026', 'dd/MM/yyyy') => null
		TO_DATE('31/01/2026 8:00', 'dd/MM/yyyy') => 2026-01-31
		TO_DATE('31/01/2026 or so', 'dd/MM/yyyy') => null
		TO_DATE('2026013', 'yyyyMMdd') => null
		TO_DATE('2024-366', 'yyyy-DDD') => 2024-12-31
		TO_DATE('2026-366', 'yyyy-DDD') => null
		TO_DATE('2026-1', 'yyyy-Q') !! Q can only be written
		DATE_FORMAT('2026-01-31T08:00:00.250Z', 'HH:mm:ss.SSS') => 17:00:00.250
		DATE_FORMAT('2026-02-31 08:00:00', 'dd') !! 2026-02-31
		FROM_UNIXTIME(0.25, 'HH:mm:ss.SSS') => 09:00:00.250
		CONVERT_TZ('2026-01-31 08:00:00.25+02:00', 'UTC', 'GMT+8') => 2026-01-31 14:00:00.250
		CONVERT_TZ('2026-01-31 08:00:00', 'Local', 'UTC') !! machine
		JSON_VALUE('{"n":2.9}', '$.n' RETURNING INT) !! 2.9
		JSON_VALUE('{"n":4294967297}', 'lax $.n' RETURNING INT) !! 4294967297
		JSON_VALUE('{"n":1e3}', '$.n' RETURNING INT) => 1000
		JSON_VALUE('{"n":2.9}', '$.n' RETURNING INT NULL ON ERROR) => null
		JSON_VALUE('{"n":2.9}', 'lax $.n' RETURNING INT DEFAULT 1 ON EMPTY DEFAULT 2 ON ERROR) => 2
		JSON_VALUE('{}', '$.n' RETURNING INT) => null
		FROM_BASE64('/w==') !! not UTF-8
		UNHEX('xy') !! "xy"
		URL_DECODE('100%') !! "100%"
		CHR(-1) !! -1`)
}

func TestOnlyRealZonesLoad(t *testing.T) {
	for _, name := range []string{"UTC", "Z", "GMT", "GMT+08:00", "UTC-3", "+05:30", "Etc/GMT+8", "Asia/Shanghai"} {
		if _, err := expr.LoadZone(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{
		"", "Local", "localtime", "GMT+99:99", "GMT+24:00", "GMT+08:60", "GMT+", "Mars/Olympus",
	} {
		if _, err := expr.LoadZone(name); err == nil {
			t.Errorf("%q was taken for a time zone", name)
		}
	}
}

func TestAnExpressionKnowsIfItUsesTheSessionsZone(t *testing.T) {
	for want, texts := range map[bool][]string{
		true: {
			"TRY_CAST(z AS DATE)", "z -> TIMESTAMP(3)", "HOUR(z) + 1", "z > '2026-01-31'", "FLOOR(z TO DAY)",
			"CAST(ARRAY[z] AS STRING)", "DATE_FORMAT(z, 'dd')", "UPPER(FROM_UNIXTIME(0))", "CURRENT_DATE",
			"UNIX_TIMESTAMP('2026-01-31')",
			"TO_TIMESTAMP_LTZ('2026-01-31')", "CAST('2026-01-31' AS TIMESTAMP_LTZ) -> TIMESTAMP_LTZ(3)",
		},
		false: {
			"z -> TIMESTAMP_LTZ(0)", "z + INTERVAL '1' DAY", "z < NOW()", "TO_TIMESTAMP_LTZ(0, 3)",
			"EXTRACT(EPOCH FROM z)",
			"COALESCE(z, NULL)", "HOUR(TIMESTAMP '2026-01-31 08:00:00')", "TO_TIMESTAMP_LTZ('2026', 'yyyy', 'UTC')",
		},
	} {
		for _, text := range texts {
			if e, err := bind(text); err != nil || e.UsesZone != want {
				t.Errorf("%s: UsesZone is not %v, or %v", text, want, err)
			}
		}
	}
}

func TestFingerprintIgnoresOnlyLayout(t *testing.T) {
	fingerprint := func(text string) string { return mustBind(t, text).Fingerprint }
	if fingerprint("hour( `z` )+1") != fingerprint("(HOUR(z) + 1)") {
		t.Error("the layout changes the fingerprint")
	}
	seen := map[string]string{}
	for _, text := range []string{
		"z", "HOUR(z)", "HOUR(z) + 1", "HOUR(z) + 2", "1", "'1'", "CAST(z AS DATE)", "CAST(z AS TIME)",
		"z + INTERVAL '1' DAY", "z + INTERVAL '1' HOUR",
	} {
		if other, repeated := seen[fingerprint(text)]; repeated {
			t.Errorf("%s and %s have the same fingerprint", text, other)
		}
		seen[fingerprint(text)] = text
	}
}

// Existing tables hold digests of these fingerprints, so the expected values must never be updated.
func TestFingerprintsKeepTheirBytes(t *testing.T) {
	for text, want := range map[string]string{
		"(z - 1 * INTERVAL '2' SECOND)": "ef2afc8288cfdb7028d5bc5972161dd3",
		"r.x":                           "r.x",
		"TRIM(s)":                       "561ef912d35a43848ab47a5239472ac9",
		"CAST(s AS DECIMAL(5,1))":       "551864a467253fe0ec43fecf8c415af1",
		"FLOOR(z TO DAY)":               "9d6fbce16084b8b0db9a5f9d6e00aef6",
		"(n + 1)":                       "d901268bd80bd20c961055c3867a5f38",
	} {
		if got := mustBind(t, text).Fingerprint; got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
