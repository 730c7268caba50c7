package selector_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

func withHeaders(pairs ...string) *message.Message {
	m := &message.Message{Format: message.Lines, Kind: message.Text}
	for i := 0; i < len(pairs); i += 2 {
		m.Head = message.AppendHeader(m.Head, pairs[i], pairs[i+1])
	}
	return m
}

func order() *message.Message {
	m := withHeaders("region", "eu", "amount", "10", "price", "2.5", "rush", "true", "gift", "FALSE", "code", "007",
		"url", "http://x/a_b", "name", "O'Brien", "größe", "groß", "x-tag", "t", "type", "order", "correlation-id", "c:1",
		"big", "9007199254740993", "empty", "", "JMSPriority", "0")
	m.ID, m.To, m.ReplyTo, m.Group = message.ID{Origin: 0xab, Number: 7}, "queue://orders", "topic://replies", "g"
	m.Priority, m.Persistent, m.Timestamp, m.Expires = 7, true, 1000, 2000
	m.Death = &message.Death{Origin: "queue://in", Reason: "expired", Time: 5, Expires: 4}
	m.Schedule = &message.Schedule{Job: message.ID{Origin: 1, Number: 2}}
	return m
}

// truthOf tells the three values apart: an unknown selector and its negation both fail to match.
func truthOf(t rapid.TB, text string, m *message.Message) string {
	t.Helper()
	for prefix, result := range map[string]string{"": "true", "NOT": "false"} {
		s, err := selector.Compile(prefix + "(" + text + ")")
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if s.Matches(m) {
			return result
		}
	}
	return "unknown"
}

var examples = map[string][]string{
	"true": {
		"region = 'eu' AND amount > 9", "region = 'us' or amount = 10", "amount = '10'", "amount = 10.0", "code = 7", "code = '007'",
		"amount <> 9", "amount >= 10 AND amount <= 10", "price < amount", "big > 9007199254740992", "empty = ''",
		"rush", "NOT gift", "rush = TRUE", "gift <> true", "(amount > 1) = rush", "TRUE", "region <> 5", "region <> TRUE", "JMSPriority = '7'",
		"amount + 2 * 3 = 16", "(amount + 2) * 3 = 36", "amount - 3 - 2 = 5", "amount / 4 = price", "amount % 3 = 1", "price % 1 = .5",
		"-amount = -10", "- -amount = +10", "amount-1=9", "amount = 0xA", "amount = 012", "amount = 10L", "amount = 1E1",
		"amount = 100e-1", "amount = 10.", "price = 2.5f", "0xE+1 = 15", "amount > -9223372036854775808",
		"amount BETWEEN 10 AND 11 AND rush", "amount NOT BETWEEN 1 AND 9", "region IN ('us', 'eu')", "region NOT IN ('us')",
		"name = 'O''Brien'", "url LIKE 'http:%'", `url LIKE '%\_b' ESCAPE '\'`, "größe LIKE 'gro_'", "region NOT LIKE 'e'", "empty LIKE '%'",
		"missing IS NULL", "empty IS NOT NULL", "Region IS NULL", `"x-tag" = 't'`, "missing = 1 OR rush", "rush OR gift AND gift",
		"JMSPriority = 7", "JMSType = 'order'", "JMSCorrelationID = 'c:1'", "JMSMessageID = 'ID:00000000000000ab:7'",
		"JMSTimestamp = 1000", "JMSExpiration = 2000", "JMSDeliveryMode = 'PERSISTENT'", "JMSXGroupID = 'g'",
		"JMSDestination = 'queue://orders'", "JMSReplyTo = 'topic://replies'", `"original-destination" = 'queue://in'`,
		"REGEX('^e.$', region)", "rush /* or gift */ AND -- not\n amount = 10", "NOT JMSRedelivered AND JMSXDeliveryCount = 1",
		"originalExpiration = 4 AND dlqTime = 5 AND dlqDeliveryFailureCause = 'expired'", "scheduledJobId LIKE 'ID:%1:2'",
	},
	"false": {
		"region = 'EU'", "amount < 9", "code = '7'", "region > 5", "region = 5", "region = TRUE",
		"JMSPriority LIKE '7'", "JMSPriority IN ('7')", "JMSXGroupID = 1", "missing = 1 AND gift", "NOT amount = 10",
		"region LIKE '_'", "region LIKE '.*'", `url LIKE '%\%b' ESCAPE '\'`, "amount BETWEEN 11 AND 9", "FALSE",
	},
	"unknown": {
		"missing = 1", "missing <> 1", "1 = missing", "missing", "region", "missing + 1 > 0", "region + 1 > 0", "amount / 0 = 1", "amount % 0 = 1",
		"missing IN ('a')", "missing NOT IN ('a')", "missing LIKE '%'", "missing NOT LIKE 'a'", "missing NOT BETWEEN 1 AND 2",
		"missing = 1 AND rush", "missing = 1 OR gift", "(missing = 1) = TRUE",
	},
}

func TestSelectorsHaveThreeValues(t *testing.T) {
	for want, texts := range examples {
		for _, text := range texts {
			if got := truthOf(t, text, order()); got != want {
				t.Errorf("%s is %s, want %s", text, got, want)
			}
		}
	}
}

func TestAMQPPropertiesKeepTheirTypes(t *testing.T) {
	head, err := (&amqp.Message{ApplicationProperties: map[string]any{"s": "10", "n": uint8(10), "f": float32(0.5), "b": true}}).MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	m := &message.Message{Format: message.AMQP, Head: head}
	for text, want := range map[string]string{
		"s = '10' AND n = 10.0 AND f * n = 5 AND b": "true", "s = 10 OR s <> 10 OR s > 1 OR n = '10' OR b = 'true' OR b <> 1": "false", "s + 1 = 11": "unknown",
	} {
		if got := truthOf(t, text, m); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestBlankSelectorMatchesEverything(t *testing.T) {
	for _, text := range []string{"", " \t\n", "convert_string_expressions:", "convert_string_expressions:amount > 1"} {
		if s, err := selector.Compile(text); err != nil || !s.Matches(order()) {
			t.Errorf("%q does not match (%v)", text, err)
		}
	}
}

func TestErrorsNameThePlaceAndTheCause(t *testing.T) {
	for _, c := range []struct {
		text     string
		position int
		reason   string
	}{
		{"a = = 1", 5, `expected a name or a value, found "="`},
		{"größe =", 8, "found the end"},
		{"a = 'x", 5, "never closed"},
		{"a != 1", 3, "write <>"},
		{"a = NULL", 5, "IS NULL"},
		{"XPATH '/order'", 1, "reads the body"},
		{"SPLIT(a, ',') = 1", 1, "no function SPLIT"},
		{"REGEX('(?=a)', s)", 7, "unsupported"},
		{"a = 1 /* open", 8, "expected"},
		{"a b", 3, "expected an operator"},
		{"(a = 1", 7, "expected )"},
		{"a > 'x'", 5, "expected a number, found a string"},
		{"a AND 5", 7, "expected a condition, found a number"},
		{"a + 1", 1, "expected a condition"},
		{"1 LIKE 'x'", 1, "expected a string"},
		{"a IN ()", 7, "single quotes"},
		{"a IN (1)", 7, "single quotes"},
		{"a NOT NULL", 7, "BETWEEN, IN or LIKE"},
		{"a LIKE 'x' ESCAPE 'ab'", 19, "one character"},
		{"a LIKE 'x!' ESCAPE '!'", 8, "ends with its escape"},
		{"a = 9223372036854775808", 5, "64 bits"},
		{"a = 12ab", 5, "not a number"},
		{"a.b = 1", 2, "double quotes"},
		{"a LIKE '" + strings.Repeat("x", 2000) + "'", 8, "limit of 1024"},
		{strings.Repeat("(", 9000), 202, "nested deeper"},
		{strings.Repeat("NOT ", 9000), 805, "nested deeper"},
		{strings.Repeat("1+", 9000) + "1=a", 1, "nested deeper"},
		{strings.Repeat(" ", 70000), 65537, "limit of 65536"},
	} {
		_, err := selector.Compile(c.text)
		var invalid *selector.Error
		if !errors.As(err, &invalid) || invalid.Position != c.position || !strings.Contains(invalid.Reason, c.reason) {
			t.Errorf("%.30s: got %v, want %q at %d", c.text, err, c.reason, c.position)
		}
	}
}

func TestLongRunOfAlternativesIsNotDeep(t *testing.T) {
	if got := truthOf(t, strings.Repeat("amount = 1 OR ", 4000)+"rush", order()); got != "true" {
		t.Fatal(got)
	}
}

func TestLikeWithManyWildcardsEnds(t *testing.T) {
	m := withHeaders("s", strings.Repeat("a", 10000))
	if got := truthOf(t, "s LIKE '"+strings.Repeat("%a", 400)+"b'", m); got != "false" {
		t.Fatal(got)
	}
}

func TestMatchingAllocatesNothing(t *testing.T) {
	m := order()
	for _, texts := range examples {
		for _, text := range texts {
			s, _ := selector.Compile(text)
			// Under the race detector a pool drops a quarter of what it is given, which rounds to none.
			if n := testing.AllocsPerRun(200, func() { s.Matches(m) }); n > 0 {
				t.Errorf("%s allocates %v times", text, n)
			}
		}
	}
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringOfN(rapid.RuneFrom([]rune("aé%%_")), 0, 8, -1).Draw(t, "pattern")
		expression := regexp.MustCompile("(?s)^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$")
		for _, text := range rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("aaé\n")), 0, 8, -1), 20, 20).Draw(t, "texts") {
			got := truthOf(t, "s LIKE '"+pattern+"'", withHeaders("s", text))
			if want := strconv.FormatBool(expression.MatchString(text)); got != want {
				t.Fatalf("%q LIKE %q is %s", text, pattern, got)
			}
		}
	})
}

// drawCondition makes a selector over the header n together with its value: 0, 1 or 2 for false, unknown and true.
func drawCondition(t *rapid.T, n, depth int) (string, int) {
	known := func(b bool) int { return map[bool]int{true: 2}[b] }
	a, b := rapid.IntRange(-9, 9).Draw(t, "a"), rapid.IntRange(-9, 9).Draw(t, "b")
	choice := rapid.IntRange(0, 3+3*min(depth, 1)).Draw(t, "choice")
	switch choice {
	case 0:
		return fmt.Sprintf("missing < %d", a), 1
	case 1:
		return fmt.Sprintf("%d - n * %d <= n", a, b), known(a-n*b <= n)
	case 2:
		return fmt.Sprintf("n NOT BETWEEN %d AND %d", a, b), known(n < a || n > b)
	case 3:
		return fmt.Sprintf("n IN ('%d', '%d')", a, b), known(n == a || n == b)
	}
	left, l := drawCondition(t, n, depth-1)
	right, r := drawCondition(t, n, depth-1)
	switch choice {
	case 4:
		return "NOT " + left, 2 - l
	case 5:
		return "(" + left + " AND " + right + ")", min(l, r)
	}
	return "(" + left + " OR " + right + ")", max(l, r)
}

func TestRandomSelectorsAgreeWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(-9, 9).Draw(t, "n")
		text, value := drawCondition(t, n, 5)
		if got, want := truthOf(t, text, withHeaders("n", strconv.Itoa(n))), []string{"false", "unknown", "true"}[value]; got != want {
			t.Fatalf("%s is %s for n = %d, want %s", text, got, n, want)
		}
	})
}

func FuzzCompile(f *testing.F) {
	for _, texts := range examples {
		for _, text := range texts {
			f.Add(text, "1e3")
		}
	}
	f.Fuzz(func(t *testing.T, text, amount string) {
		s, err := selector.Compile(text)
		if invalid := (*selector.Error)(nil); errors.As(err, &invalid) {
			if invalid.Position < 1 || invalid.Position > len(text)+1 {
				t.Fatalf("position %d lies outside the text", invalid.Position)
			}
			return
		}
		m := withHeaders("amount", amount, "url", amount)
		if negation, err := selector.Compile("NOT (" + text + ")"); err == nil && s.Matches(m) && negation.Matches(m) {
			t.Fatal("both the selector and its negation match")
		}
	})
}

func TestInternalFaultIsNoMatch(t *testing.T) {
	s, err := selector.Compile("JMSPriority = 0")
	if err != nil {
		t.Fatal(err)
	}
	if s.Matches(nil) || !s.Matches(withHeaders()) {
		t.Error("a message that makes the selector panic must not match, and the next one must")
	}
}

func TestPlusJoinsTextsThatAreNoNumbers(t *testing.T) {
	for _, text := range []string{"region + '-west' = 'eu-west'", "'x' + region + code LIKE 'xeu0%'", "amount + code = 17"} {
		if got := truthOf(t, text, order()); got != "true" {
			t.Errorf("%s is %s", text, got)
		}
	}
}
