// Package amqptype reads and writes the type system of AMQP 1.0 (part 1 of the specification).
//
// A Reader copies nothing and looks only at the values that it is asked for. A Checker vouches for
// whole values, also ones that arrive in pieces. A Writer appends. No declared size or count is
// believed until the bytes are there, and none causes an allocation.
package amqptype

import "fmt"

// Code is a constructor: the byte that gives a value's type and encoding.
type Code byte

// The constructors.
const (
	Described  Code = 0x00
	Null       Code = 0x40
	True       Code = 0x41
	False      Code = 0x42
	Uint0      Code = 0x43
	Ulong0     Code = 0x44
	List0      Code = 0x45
	Ubyte      Code = 0x50
	Byte       Code = 0x51
	SmallUint  Code = 0x52
	SmallUlong Code = 0x53
	SmallInt   Code = 0x54
	SmallLong  Code = 0x55
	Boolean    Code = 0x56
	Ushort     Code = 0x60
	Short      Code = 0x61
	Uint       Code = 0x70
	Int        Code = 0x71
	Float      Code = 0x72
	Char       Code = 0x73
	Decimal32  Code = 0x74
	Ulong      Code = 0x80
	Long       Code = 0x81
	Double     Code = 0x82
	Timestamp  Code = 0x83
	Decimal64  Code = 0x84
	Decimal128 Code = 0x94
	UUID       Code = 0x98
	Binary8    Code = 0xa0
	String8    Code = 0xa1
	Symbol8    Code = 0xa3
	Binary32   Code = 0xb0
	String32   Code = 0xb1
	Symbol32   Code = 0xb3
	List8      Code = 0xc0
	Map8       Code = 0xc1
	List32     Code = 0xd0
	Map32      Code = 0xd1
	Array8     Code = 0xe0
	Array32    Code = 0xf0
)

// wide turns the constructor with a one-byte size into the one with a four-byte size.
const wide = 0x10

var typeNames = [256]string{
	Described: "described type", Null: "null", True: "boolean", False: "boolean", Boolean: "boolean",
	Ubyte: "ubyte", Ushort: "ushort", Uint0: "uint", SmallUint: "uint", Uint: "uint",
	Ulong0: "ulong", SmallUlong: "ulong", Ulong: "ulong",
	Byte: "byte", Short: "short", SmallInt: "int", Int: "int", SmallLong: "long", Long: "long",
	Float: "float", Double: "double", Decimal32: "decimal32", Decimal64: "decimal64", Decimal128: "decimal128",
	Char: "char", Timestamp: "timestamp", UUID: "uuid",
	Binary8: "binary", Binary32: "binary", String8: "string", String32: "string", Symbol8: "symbol", Symbol32: "symbol",
	List0: "list", List8: "list", List32: "list", Map8: "map", Map32: "map", Array8: "array", Array32: "array",
}

// String is the name of the type.
func (c Code) String() string {
	if !c.known() {
		return fmt.Sprintf("type 0x%02x", byte(c))
	}
	return typeNames[c]
}

func (c Code) known() bool { return typeNames[c] != "" }

// sized reports whether a size follows the constructor.
func (c Code) sized() bool { return c >= Binary8 }

// width is the length of a fixed-width value, or of the size of any other. The high nibble gives it.
func (c Code) width() int { return int(widths[c>>4]) }

var widths = [16]uint8{5: 1, 6: 2, 7: 4, 8: 8, 9: 16, 10: 1, 11: 4, 12: 1, 13: 4, 14: 1, 15: 4}

// IsBinary reports whether the type is binary.
func (c Code) IsBinary() bool { return c&^wide == Binary8 }

// IsString reports whether the type is string.
func (c Code) IsString() bool { return c&^wide == String8 }

// IsSymbol reports whether the type is symbol.
func (c Code) IsSymbol() bool { return c&^wide == Symbol8 }

// IsList reports whether the type is list.
func (c Code) IsList() bool { return c&^wide == List8 || c == List0 }

// IsMap reports whether the type is map.
func (c Code) IsMap() bool { return c&^wide == Map8 }

// IsArray reports whether the type is array.
func (c Code) IsArray() bool { return c&^wide == Array8 }
