package sqlhttp

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

// cell is one value of a result, spelled as ClickHouse spells it.
type cell struct {
	sort cellSort
	text string
	json string // Only a composite value has this.
}

type cellSort uint8

const (
	word      cellSort = iota // The cell is a string, or anything else that is quoted.
	number                    // The cell is a number or a Bool.
	nonFinite                 // The cell is infinite or NaN, for which JSON has no spelling.
	null
	composite
)

var (
	escapeTSV = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`, "\b", `\b`, "\f", `\f`, "'", `\'`)
	timeScale = regexp.MustCompile(`DateTime64\(([1-9])`)
)

func newCell(v reflect.Value, columnType string) cell {
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Interface {
		if v.IsNil() {
			return cell{sort: null}
		}
		return newCell(v.Elem(), columnType)
	}
	switch value := v.Interface().(type) {
	case time.Time:
		return cell{text: value.Format(timeLayout(columnType))}
	case big.Int:
		return cell{sort: number, text: value.String()}
	case decimal.Decimal:
		return cell{sort: number, text: value.String()}
	case fmt.Stringer:
		return cell{text: value.String()}
	case string:
		return cell{text: value}
	}
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		return floatCell(v.Float(), v.Type().Bits())
	case reflect.Slice, reflect.Array:
		return listCell(v, columnType)
	case reflect.Map:
		return mapCell(v, columnType)
	case reflect.Struct:
		return cell{text: fmt.Sprint(v)}
	default:
		return cell{sort: number, text: fmt.Sprint(v)}
	}
}

func timeLayout(columnType string) string {
	if scale := timeScale.FindStringSubmatch(columnType); scale != nil {
		return time.DateTime + "." + strings.Repeat("0", int(scale[1][0]-'0'))
	}
	if strings.Contains(columnType, "DateTime") {
		return time.DateTime
	}
	return time.DateOnly
}

func floatCell(f float64, bits int) cell {
	text := strconv.FormatFloat(f, 'f', -1, bits)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return cell{sort: nonFinite, text: strings.ToLower(strings.TrimPrefix(text, "+"))}
	}
	return cell{sort: number, text: text}
}

func listCell(v reflect.Value, columnType string) cell {
	var texts, jsons []string
	for _, item := range v.Seq2() {
		c := newCell(item, strings.TrimPrefix(columnType, "Array("))
		texts = append(texts, c.literal())
		jsons = append(jsons, c.asJSON())
	}
	text := "[" + strings.Join(texts, ",") + "]"
	if strings.HasPrefix(columnType, "Tuple(") && v.Type().Elem().Kind() == reflect.Interface {
		text = "(" + strings.Join(texts, ",") + ")"
	}
	return cell{sort: composite, text: text, json: "[" + strings.Join(jsons, ",") + "]"}
}

func mapCell(v reflect.Value, columnType string) cell {
	var texts, jsons []string
	for k, item := range v.Seq2() {
		key, c := newCell(k, columnType), newCell(item, columnType)
		texts = append(texts, key.literal()+":"+c.literal())
		jsons = append(jsons, quoteJSON(key.text)+":"+c.asJSON())
	}
	slices.Sort(texts)
	slices.Sort(jsons)
	return cell{sort: composite, text: "{" + strings.Join(texts, ",") + "}", json: "{" + strings.Join(jsons, ",") + "}"}
}

// literal is the spelling within a composite.
func (c cell) literal() string {
	switch c.sort {
	case word:
		return "'" + c.asTSV() + "'"
	case null:
		return "NULL"
	default:
		return c.text
	}
}

func (c cell) asTSV() string {
	if c.sort == word {
		return escapeTSV.Replace(c.text)
	}
	return c.asRaw()
}

func (c cell) asRaw() string {
	if c.sort == null {
		return `\N`
	}
	return c.text
}

func (c cell) asCSV() string {
	if c.sort == word || c.sort == composite {
		return `"` + strings.ReplaceAll(c.text, `"`, `""`) + `"`
	}
	return c.asRaw()
}

func (c cell) asJSON() string {
	switch c.sort {
	case word:
		return quoteJSON(c.text)
	case number:
		return c.text
	case composite:
		return c.json
	default:
		return "null"
	}
}

func quoteJSON(s string) string {
	quoted, _ := json.Marshal(s) // Encoding a string cannot fail.
	return string(quoted)
}
