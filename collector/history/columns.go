package history

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
)

// encoder writes a column, or a part of one, in ClickHouse's native format.
type encoder interface{ EncodeColumn(*proto.Buffer) }

// insertColumns is insert for rows that are columns already.
func insertColumns(ctx context.Context, conn clickhouse.Conn, table, token string, rows int, columns map[string][]encoder) error {
	if rows == 0 {
		return nil
	}
	batch, err := beginInsert(ctx, conn, table, strings.Join(slices.Sorted(maps.Keys(columns)), ", "), token)
	if err != nil {
		return err
	}
	defer batch.Close()
	var encoded proto.Buffer
	for _, column := range batch.Columns() {
		encoded.Reset()
		for _, part := range columns[column.Name()] {
			part.EncodeColumn(&encoded)
		}
		if err := column.Decode(encoded.Reader(), rows); err != nil {
			return err
		}
	}
	return batch.Send()
}

// dictionary is a column of the type LowCardinality(String). The zero dictionary is empty.
type dictionary struct {
	texts proto.ColStr
	known map[string]uint32 // the place of each in texts
	keys  proto.ColUInt32

	last    string
	lastKey uint32
}

func (d *dictionary) add(text string) {
	if text != d.last || d.known == nil {
		d.last, d.lastKey = text, d.keyOf(text)
	}
	d.keys.Append(d.lastKey)
}

func (d *dictionary) keyOf(text string) uint32 {
	if d.known == nil {
		d.known = map[string]uint32{}
	}
	key, known := d.known[text]
	if !known {
		key = uint32(d.texts.Rows())
		d.known[text] = key
		d.texts.Append(text)
	}
	return key
}

// EncodeColumn makes it an encoder.
func (d *dictionary) EncodeColumn(b *proto.Buffer) {
	proto.ColLowCardinalityRaw{Index: &d.texts, Key: proto.KeyUInt32, Keys32: d.keys}.EncodeColumn(b)
}
