package jmstype

import "encoding/binary"

// Edit returns a copy of a map without the items whose keys are dropped, and with count more that are encoded already.
func Edit(data []byte, drop func(key string) bool, added []byte, count int) []byte {
	edited := make([]byte, 4, 4+len(data)+len(added))
	for r := ReadMap(data); r.More(); {
		item := r.data
		key := r.Key()
		r.Next()
		if !drop(key) {
			edited = append(edited, item[:len(item)-len(r.data)]...)
			count++
		}
	}
	binary.BigEndian.PutUint32(edited, uint32(count))
	return append(edited, added...)
}
