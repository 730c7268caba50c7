package amqptype

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
)

// tree is a value taken apart. The generator below encodes one without the Writer's help.
type tree struct {
	code  Code
	data  string
	items []tree
}

func randomCode(rng *rand.Rand, depth int) Code {
	for {
		if code := Code(rng.IntN(256)); code.known() && code != Described && (depth > 0 || code < List8) {
			return code
		}
	}
}

func generate(rng *rand.Rand, depth int) (tree, []byte) {
	if depth > 0 && rng.IntN(6) == 0 {
		descriptor, first := generate(rng, 0)
		value, second := generate(rng, depth-1)
		return tree{code: Described, items: []tree{descriptor, value}}, slices.Concat([]byte{0}, first, second)
	}
	code := randomCode(rng, depth)
	value, encoded := generateAs(rng, code, depth)
	return value, append([]byte{byte(code)}, encoded...)
}

func generateAs(rng *rand.Rand, code Code, depth int) (tree, []byte) {
	number := func(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n))[4-code.width():] }
	if !code.sized() {
		data := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, rng.Uint64()), rng.Uint64())[:code.width()]
		return tree{code: code, data: string(data)}, data
	}
	if code < List8 {
		text := strings.Repeat([]string{"a", "é", "€", "🚀x"}[rng.IntN(4)], rng.IntN(5))
		return tree{code: code, data: text}, append(number(len(text)), text...)
	}
	value, count, element := tree{code: code}, 2*rng.IntN(3), randomCode(rng, depth-1)
	content := number(count)
	if code.IsArray() {
		content = append(append(content, bytes.Repeat([]byte{0, 0x53, 7}, rng.IntN(3))...), byte(element))
	}
	for range count {
		item, encoded := generate(rng, depth-1)
		if code.IsArray() {
			item, encoded = generateAs(rng, element, depth-1)
		}
		value.items, content = append(value.items, item), append(content, encoded...)
	}
	if code.width() == 1 && len(content) > math.MaxUint8 {
		return generateAs(rng, code, depth)
	}
	return value, append(number(len(content)), content...)
}

func takeApart(v Value) (tree, error) {
	if v.Code != Described && v.Code < List8 {
		return tree{code: v.Code, data: string(v.Data)}, nil
	}
	whole, r := tree{code: v.Code}, NewReader(v.Data)
	if v.Code != Described {
		r = v.Items()
	}
	for r.More() {
		item, err := takeApart(r.Next())
		r.Fail(err)
		whole.items = append(whole.items, item)
	}
	return whole, r.Err()
}

func checkInPieces(data []byte, size int) error {
	var c Checker
	for piece := range slices.Chunk(data, size) {
		_ = c.Feed(piece)
	}
	return c.Finish()
}

func TestEveryEncodingIsReadCheckedAndRewritten(t *testing.T) {
	for seed := range uint64(3000) {
		want, encoded := generate(rand.New(rand.NewPCG(seed, 0)), 3)
		r := NewReader(encoded)
		value := r.Next()
		if got, err := takeApart(value); err != nil || r.More() || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: % x read as %v, %v; want %v", seed, encoded, got, err, want)
		}
		if again := Writer(nil).Value(value); !bytes.Equal(again, encoded) {
			t.Fatalf("seed %d: % x was rewritten as % x", seed, encoded, again)
		}
		for _, size := range []int{1, 3, len(encoded)} {
			if err := checkInPieces(encoded, size); err != nil {
				t.Fatalf("seed %d: % x in pieces of %d: %v", seed, encoded, size, err)
			}
		}
		if cut := encoded[:len(encoded)-1]; len(cut) > 0 && checkInPieces(cut, 2) == nil {
			t.Fatalf("seed %d: % x passed without its last byte", seed, encoded)
		}
	}
}

// agree holds for any input: pieces do not change the verdict, and what passes can be read.
func agree(t *testing.T, data []byte) {
	whole, bytewise := new(Checker).Check(data), checkInPieces(data, 1)
	if (whole == nil) != (bytewise == nil) {
		t.Fatalf("% x: whole %v, byte by byte %v", data, whole, bytewise)
	}
	r := NewReader(data)
	for r.More() {
		_, err := takeApart(r.Next())
		r.Fail(err)
	}
	if whole == nil && r.Err() != nil {
		t.Fatalf("% x passed the check, but reading gave %v", data, r.Err())
	}
}

func TestDamagedValuesAreJudgedConsistently(t *testing.T) {
	for seed := range uint64(5000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		_, encoded := generate(rng, 3)
		encoded[rng.IntN(len(encoded))] = byte(rng.IntN(256))
		agree(t, encoded)
	}
}

func FuzzValues(f *testing.F) {
	for seed := range uint64(20) {
		_, encoded := generate(rand.New(rand.NewPCG(seed, 2)), 3)
		f.Add(encoded)
	}
	f.Fuzz(agree)
}

func TestMalformedValuesAreNamed(t *testing.T) {
	nested := Writer(nil).Null()
	for range MaxDepth + 1 {
		nested = nested.List(0)
	}
	for name, c := range map[string]struct {
		data string
		want error
	}{
		"size beyond the input":     {"\xb0\xff\xff\xff\xffab", ErrTruncated},
		"item beyond its list":      {"\xc0\x03\x01\xa1\x02ab", ErrTruncated},
		"count beyond the size":     {"\xd0\x00\x00\x00\x05\xff\xff\xff\xff\x40\x40", errCount},
		"bytes after the last item": {"\xc0\x03\x01\x40\x40", errCount},
		"billions of nulls":         {"\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40", errCount},
		"key without a value":       {"\xc1\x02\x01\x40", errOddMap},
		"Latin-1 string":            {"\xa1\x02a\xe9", errUTF8},
		"nested lists":              {string(nested), errDepth},
		"nested descriptors":        {strings.Repeat("\x00", 1<<20), errDepth},
	} {
		if err := new(Checker).Check([]byte(c.data)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestAnotherLibraryReadsWhatIsWritten(t *testing.T) {
	long := strings.Repeat("x", 300)
	w := Writer(nil).Describe(BodyValue)
	start := len(w)
	w = w.Null().Bool(true).Ubyte(200).Ushort(60000).Uint(0).Uint(7).Uint(1 << 31).Ulong(0).Ulong(9).Ulong(1 << 63).
		Byte(-3).Int(-1).Int(-1 << 31).Long(5).Long(1 << 40).Double(2.5).Binary([]byte{1}).String("é").String(long)
	inner := len(w)
	w = w.String("k").Long(1).Map(inner).List(start)
	want := []any{nil, true, uint8(200), uint16(60000), uint32(0), uint32(7), uint32(1 << 31), uint64(0), uint64(9),
		uint64(1 << 63), int8(-3), int32(-1), int32(-1 << 31), int64(5), int64(1 << 40), 2.5, []byte{1}, "é", long,
		map[string]any{"k": int64(1)}}
	var m amqp.Message
	if err := m.UnmarshalBinary(w); err != nil || !reflect.DeepEqual(m.Value, want) {
		t.Fatalf("got %#v, %v", m.Value, err)
	}
}

func TestNumbersSurviveARoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 3))
	for range 2000 {
		n := int64(rng.Uint64()) >> rng.IntN(64)
		r := NewReader(Writer(nil).Long(n).Int(int32(n)).Ulong(uint64(n)).Uint(uint32(n)).Double(float64(n)))
		long, _ := r.Next().Int()
		short, _ := r.Next().Int()
		ulong, unsigned := r.Ulong(), r.Required("n")
		double, _ := r.Next().Float()
		if long != n || short != int64(int32(n)) || ulong != uint64(n) || unsigned != uint32(n) || double != float64(n) {
			t.Fatalf("%d came back as %d, %d, %d, %d, %g", n, long, short, ulong, unsigned, double)
		}
	}
}

func TestDescriptorsReadAlikeByCodeAndName(t *testing.T) {
	for _, encoded := range []string{
		"\x00\x53\x24\x45", "\x00\x80\x00\x00\x00\x00\x00\x00\x00\x24\x45", "\x00\xa3\x12amqp:accepted:list\xc0\x01\x00",
	} {
		r := NewReader([]byte(encoded))
		if got, _ := r.Composite(); got != Accepted || r.Err() != nil {
			t.Errorf("% x read as %v, %v", encoded, got, r.Err())
		}
	}
}

func TestCapabilitiesComeAsNullSymbolOrArray(t *testing.T) {
	r := NewReader(Writer(nil).Null().Symbol("a").Symbols("b", "c").Uint(1))
	got := [][]string{r.Symbols(), r.Symbols(), r.Symbols()}
	if !reflect.DeepEqual(got, [][]string{nil, {"a"}, {"b", "c"}}) || r.Err() != nil {
		t.Fatalf("got %q, %v", got, r.Err())
	}
	r.Symbols()
	if r.Err() == nil {
		t.Error("a uint passed for a symbol")
	}
}

func TestFieldsLeftOutHaveTheirDefaults(t *testing.T) {
	encoded := Writer(nil).Uint(1).Null().Null().Composite(0, Detach)
	if want := "\x00\x53\x16\xc0\x03\x01\x52\x01"; string(encoded) != want {
		t.Fatalf("got % x, want % x", encoded, want)
	}
	r := NewReader(encoded.Uint(99))
	_, fields := r.Composite()
	if a, b := fields.UintOr(4), fields.UintOr(4); a != 1 || b != 4 || fields.Err() != nil {
		t.Errorf("got %d, %d, %v", a, b, fields.Err())
	}
	fields.Required("handle")
	if fields.Err() == nil {
		t.Error("a missing mandatory field passed")
	}
}

func TestReadingAndWritingDoNotAllocate(t *testing.T) {
	var c Checker
	w := make(Writer, 0, 64)
	allocations := testing.AllocsPerRun(100, func() {
		encoded := w.Uint(300).String("text").Composite(0, Flow)
		r := NewReader(encoded)
		if _, fields := r.Composite(); fields.Required("n") != 300 || fields.Text() != "text" || c.Check(encoded) != nil {
			t.Error("wrong fields")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
