package selector

import (
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// numberLiteral reads a number as Java writes it, or returns null. The sign is read with it, because the lowest
// integer would overflow without its sign.
func numberLiteral(sign, text string) message.Scalar {
	if strings.Contains(text, "_") {
		return message.Scalar{}
	}
	if !isHex(text) && strings.ContainsAny(text, ".eEfFdD") {
		if strings.ContainsAny(text[len(text)-1:], "fFdD") {
			text = text[:len(text)-1]
		}
		if f, err := strconv.ParseFloat(sign+text, 64); err == nil {
			return message.FloatScalar(f)
		}
		return message.Scalar{}
	}
	if strings.ContainsAny(text[len(text)-1:], "lL") {
		text = text[:len(text)-1]
	}
	if n, err := strconv.ParseInt(sign+text, 0, 64); err == nil {
		return message.IntScalar(n)
	}
	return message.Scalar{}
}

// asNumber is v if that is a number, the decimal number that a header spells, or null.
func asNumber(v message.Scalar) message.Scalar {
	if isNumber(v) {
		return v
	}
	if v.Type() != message.HeaderType {
		return message.Scalar{}
	}
	// strconv allocates its errors and takes words such as "inf", so it is only shown what looks right.
	text := strings.TrimSpace(v.String())
	valid, whole := decimalShape(text)
	if whole {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return message.IntScalar(n)
		}
	}
	if valid {
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return message.FloatScalar(f)
		}
	}
	return message.Scalar{}
}

func decimalShape(text string) (valid, whole bool) {
	rest, digits := skipDigits(skipSign(text))
	if rest == "" {
		return digits > 0, digits > 0
	}
	if rest[0] == '.' {
		var decimals int
		rest, decimals = skipDigits(rest[1:])
		digits += decimals
	}
	if digits > 0 && rest != "" && (rest[0] == 'e' || rest[0] == 'E') {
		rest, digits = skipDigits(skipSign(rest[1:]))
	}
	return digits > 0 && rest == "", false
}

func skipSign(text string) string {
	if text != "" && (text[0] == '+' || text[0] == '-') {
		return text[1:]
	}
	return text
}

func skipDigits(text string) (rest string, n int) {
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[n:], n
}

func isNumber(v message.Scalar) bool {
	return v.Type() == message.IntType || v.Type() == message.FloatType
}
