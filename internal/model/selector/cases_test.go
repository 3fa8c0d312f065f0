package selector

import (
	"math"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

type properties primitive.Map

func (p properties) Field(name string) primitive.Value { return p[name] }

var sample = properties{
	"yes": primitive.Bool(true), "no": primitive.Bool(false), "char": primitive.Char('x'),
	"byte": primitive.Byte(5), "short": primitive.Short(5), "int": primitive.Int(5), "long": primitive.Long(5),
	"float": primitive.Float(7.5), "double": primitive.Double(7.5), "tenth": primitive.Float(0.1),
	"nan": primitive.Double(math.NaN()), "least": primitive.Long(math.MinInt64), "bytes": primitive.Bytes([]byte{1}),
	"colour": primitive.String("red"), "quote": primitive.String("it's"), "empty": primitive.String(""),
	"path": primitive.String(`10%_a\b.c`), "lines": primitive.String("a\nb"), "euro": primitive.String("€5"),
	"emoji": primitive.String("😀"), "ligature": primitive.String("ﬁ"), "$_1": primitive.Int(1),
	"five": primitive.String("5"), "price": primitive.String("7.5"), "on": primitive.String("TRUE"),
	"größe": primitive.Int(3), "content-type": primitive.String("text/plain"), `a"b`: primitive.Int(1),
}

// The tables in this file are about sample. The interop test checks that ActiveMQ
// agrees with the first three, and disagrees with the others.

var matching = []string{
	"TRUE", "yes", "not no", "yes = true", "no <> yes", "no < yes", "$_1 = 1",
	"colour = 'red'", "'red' = colour", "colour <> 'RED'", "quote = 'it''s'", "empty = ''",
	"byte = 5 AND short = 5 AND int = 5 AND long = 5 AND float = 7.5 AND double = 7.5",
	"byte = short AND int = long AND long = int AND int = 5.0 AND float > long",
	"int > 4 AND int >= 5 AND int < 6 AND int <= 5", "tenth > 0.1",

	// Literals and comments.
	"0x1F = 31 AND 0Xff = 255 AND 017 = 15 AND 00 = 0 AND 5L = 5 AND 5l = 5",
	"5. = 5 AND .5 = 0.5 AND 5E2 = 500 AND 5.e-1 = .5 AND 09.5 = 9.5", "1e999 > 1e308",
	"least = -9223372036854775808 AND TRUE <> -9223372036854775808", "0x7FFFFFFFFFFFFFFF = 9223372036854775807",
	"int /* a * / comment **/ = 5", "int -- note\n= 5", "int --note\r= 5", "int--1 = 6", "\t\f int=5AND yes\n",

	// Precedence and arithmetic.
	"1 + int * 2 = 11", "(1 + int) * 2 = 12", "10 - 3 - 2 = int", "-int = -5", "+int = - -5", "-float < -7",
	"yes OR no AND no", "NOT no AND yes", "int > 1 = yes", "yes = int > 1",
	"int / 2 = 2.5", "int % 3 = 2", "-7 % 2 = -1", "double % 2 = 1.5", "int / 0 > 1e308", "byte + byte = 10",
	"2147483647 + 1 < 0", "2147483647L + 1 < 0", "2147483647 + long > 0", "-2147483648 - 1 < 0",
	"colour + '!' + int + yes + char = 'red!5truex'",
	"'' + float + ' ' + 1e7 + ' ' + 1.5e-4 + ' ' + 100.0 + ' ' + -0.0 + nan = '7.5 1.0E7 1.5E-4 100.0 -0.0NaN'",

	// Missing values and unlike types.
	"missing IS NULL", "COLOUR IS NULL", "empty IS NOT NULL", "bytes IS NOT NULL", "NULL IS NULL",
	"missing + 1 IS NULL", "-colour IS NULL", "missing OR yes", "NOT (missing AND no)", "(missing OR no) IS NULL",
	"1 <> missing", "missing = absent", "five <> 5", "NOT (colour > 1)", "NOT colour", "char <> 'x'",
	"5 <> byte", "nan = nan", "nan > 1e999", "-0.0 < 0.0", "emoji < ligature", "colour > five", "NOT missing IS NULL",

	"int BETWEEN 5 AND 5", "int BETWEEN 1 AND 9 AND yes", "int NOT BETWEEN 6 AND 9", "int NOT BETWEEN missing AND 4",
	"NOT (int BETWEEN missing AND 4)", "(int BETWEEN missing AND 9) IS NULL",
	"colour IN ('red')", "(colour) IN ('a', 'b', 'c', 'd', 'red')", "colour NOT IN ('blue', 'Red')",

	"colour LIKE 'red'", "colour LIKE 'r_d'", "colour LIKE '%'", "empty LIKE '%%'", "colour LIKE '%e%'",
	"colour LIKE 'r%e%d%'", "colour LIKE '%_e_%'", "colour NOT LIKE 'R%'", "int NOT LIKE '5'",
	"lines LIKE 'a_b'", "emoji LIKE '_'", "euro LIKE '%_5'", `path LIKE '%a\b.c'`,
	"path LIKE '10!%!_%' ESCAPE '!'", `path LIKE '10\%\_a\\b%' ESCAPE '\'`, `path LIKE '%a\b%' ESCAPE '\'`,

	ConvertPrefix + "five = 5 AND 5 = five AND five > 4 AND five = byte AND byte = five AND five < 3000000000",
	ConvertPrefix + "price > 5.0 AND price = float AND price BETWEEN 7.0 AND 8.0",
	ConvertPrefix + "on = TRUE AND colour = FALSE", ConvertPrefix + "' 1d ' = 1.0 AND '-NaN' = nan AND '0x1p1' = 2.0",
}

var notMatching = []string{
	"FALSE", "NULL", "no", "int", "on", "missing", "NOT missing", "colour = 'RED'", "five = 5", "on = TRUE", "5 = TRUE",
	"missing = 1", "missing <> 1", "NOT (missing > 1)", "NOT (1 > missing)", "missing AND yes", "NOT (missing OR no)",
	"NOT int = 4", "5 = byte", "long >= short", "tenth = 0.1", "-0.0 = 0", "bytes = 1",
	"int BETWEEN 9 AND 1", "int NOT BETWEEN 5 AND 5", "colour BETWEEN 1 AND 2", "colour NOT BETWEEN 1 AND 2",
	"missing IN ('a')", "missing NOT IN ('a')", "int IN ('5')", "int NOT IN ('5')",
	"colour LIKE 're'", "colour LIKE 'red_'", "colour LIKE 're%ed'", "colour LIKE 'r.d'", "emoji LIKE '__'",
	"int LIKE '5'", "missing NOT LIKE 'a'", "colour LIKE 'r!_d' ESCAPE '!'",
	ConvertPrefix + "price > 5", ConvertPrefix + "five = '05'", ConvertPrefix + "five + 1 = 6", ConvertPrefix + "on",
	ConvertPrefix + "'4294967301' = 5", ConvertPrefix + "' 5' = 5", ConvertPrefix + "'inf' = 1e999",
	ConvertPrefix + "'0x1_0p0' = 16.0",
}

// refused gives, for each selector, how its error goes on after "invalid selector at character ".
var refused = map[string]string{
	"n = = 1":                `5: expected a name or a value, found "="`,
	"n =":                    "4: expected a name or a value, found the end",
	"/* only */":             "11: expected a name or a value, found the end",
	"a = 1 b = 2":            `7: expected an operator or the end, found "b"`,
	"(a = 1":                 `7: expected ")", found the end`,
	"a = 1)":                 `6: expected an operator or the end, found ")"`,
	"a = 'it''s":             "5: the quote has no closing '",
	"a /*/ = 1":              "3: the comment has no closing */",
	"a == 1":                 "3: write = in place of ==",
	"'€€' != a":              "6: write <> in place of !=",
	"a && b":                 "3: write AND in place of &&",
	"a = ‘red’":              "5: write a straight quote (') in place of ‘",
	"a\u00a0= 1":             `2: unexpected character '\u00a0' (U+00A0)`,
	"a.b = 1":                "2: unexpected character '.'",
	`colour = "red"`:         "10: double quotes mark a name",
	"a = NULL":               "5: NULL cannot be compared",
	"a IS 1":                 `6: expected "NULL"`,
	"TRUE = 1":               "8: TRUE and FALSE cannot be compared",
	"a > 'b'":                "5: only numbers have an order",
	"1 < a < 3":              "1: only numbers have an order",
	"a BETWEEN 'a' AND 'b'":  "11: only numbers have an order",
	"a BETWEEN 1 OR 2":       `13: expected "AND"`,
	"NOT a > 1":              "1: a condition has no order: to negate a comparison, write NOT (a > b)",
	"a + 1":                  "1: expected a condition",
	"a AND 'b'":              "7: expected a condition",
	"a NOT NULL":             "7: expected LIKE, BETWEEN or IN",
	"a IN (1, 2)":            "7: expected a string in single quotes",
	"a IN ()":                "7: expected a string in single quotes",
	"'a' IN ('a')":           "1: IN needs the name of a property or header",
	"a LIKE b":               "8: expected a pattern",
	"a LIKE 'b' ESCAPE '!!'": "19: ESCAPE takes exactly one character",
	"a LIKE 'b' ESCAPE ''":   "19: ESCAPE takes exactly one character",
	"a = 08":                 `5: "08" starts with 0, so it is octal`,
	"a = 0x8000000000000000": `5: the integer "0x8000000000000000" does not fit`,
	"between = 1":            `1: expected a name or a value, found "BETWEEN"`,
	"upper(a) = 'A'":         `1: the function "upper" is not supported`,
	" " + ConvertPrefix:      "28: unexpected character ':'",
}

var matchingOnlyHere = []string{
	"7.5 = float", "double = float", "-byte = -5", "-short = -5", ConvertPrefix + "yes = on",
	"colour * 2 > 0 OR yes", "colour - 'd' IS NULL", "NOT (bytes > 1)", "bytes <> bytes",
	"größe = 3", `"content-type" = 'text/plain'`, `"a""b" = 1`, `"int" = "long"`, `"and" IS NULL`,
	"0L = 0", "0xFFL = 255", "tenth = 0.1f", "2d = 2", "euro LIKE '€€5' ESCAPE '€'", "int = 5 -- note",
}

var refusedOnlyHere = map[string]string{
	"a AND xquery '//b'":       "7: XQUERY is not supported",
	"REGEX('^r', colour)":      `1: the function "REGEX" is not supported`,
	"INLIST(SPLIT(a, ','), b)": `1: the function "INLIST" is not supported`,
	"a < 9223372036854775808":  `5: the integer "9223372036854775808" does not fit`,
}
