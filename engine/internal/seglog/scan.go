package seglog

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"math"
)

const scanBuffer = 64 << 10

// scanner reads and checks records in order, from one segment into the next.
type scanner struct {
	log  *Log
	mark Mark
	// unnumbered accepts any index in the next record, for a scan that starts where none is known.
	unnumbered bool
	// batch is the write that the last record was part of, up to that record's end.
	batch Extent

	file   *handle
	reader *bufio.Reader
}

// next returns the next entry, with its data if keep is set. Where there is no whole record, the error is a
// DamageError.
func (s *scanner) next(keep bool) (Entry, error) {
	if err := s.open(); err != nil {
		return Entry{}, err
	}
	b, err := s.reader.Peek(headerSize)
	if err != nil {
		return Entry{}, s.readFailed(err)
	}
	h, ok := decodeHeader(b, s.mark.Next, s.file.salt)
	if !ok {
		return Entry{}, s.damage("a record's header fails its checksum")
	}
	if s.unnumbered {
		s.mark.Index = h.index - 1
		s.unnumbered = false
	} else if h.index != s.mark.Index+1 {
		return Entry{}, s.damage("a record is out of sequence")
	}
	_, _ = s.reader.Discard(headerSize) // It cannot fail after Peek.
	e := Entry{Index: h.index, Term: h.term, Kind: h.kind}
	var sum uint32
	if keep {
		e.Data = make([]byte, h.length)
		_, err = io.ReadFull(s.reader, e.Data)
		sum = checksum(e.Data)
	} else {
		sum, err = s.skip(int(h.length))
	}
	if err != nil {
		return Entry{}, s.readFailed(err)
	}
	if sum != h.dataSum {
		return Entry{}, s.damage("a record's data fails its checksum")
	}
	s.batch = Extent{At(s.mark.Next.Segment(), h.synced), s.mark.Data().Offset() + h.length - h.synced}
	s.mark = s.mark.After(h.term, int(h.length), s.log.segmentSize)
	return e, nil
}

// skip passes over n bytes and returns their checksum.
func (s *scanner) skip(n int) (sum uint32, err error) {
	for n > 0 {
		b, err := s.reader.Peek(min(n, scanBuffer))
		if err != nil {
			return 0, err
		}
		sum = crc32.Update(sum, castagnoli, b)
		n -= len(b)
		_, _ = s.reader.Discard(len(b))
	}
	return sum, nil
}

func (s *scanner) open() (err error) {
	pos := s.mark.Next
	if s.file != nil && s.file.segment == pos.Segment() {
		return nil
	}
	s.close()
	s.file, err = s.log.files.acquire(pos.Segment())
	if err != nil {
		return err
	}
	if s.file == nil || s.file.pack != nil {
		return s.damage("the file is missing")
	}
	s.reader = bufio.NewReaderSize(io.NewSectionReader(s.file, int64(pos.Offset()), math.MaxUint32), scanBuffer)
	return nil
}

func (s *scanner) close() {
	if s.file != nil {
		s.log.files.release(s.file)
		s.file = nil
	}
}

func (s *scanner) readFailed(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return s.damage("the file ends within a record")
	}
	return err
}

func (s *scanner) damage(cause string) error {
	pos := s.mark.Next
	return &DamageError{s.log.files.path(pos.Segment(), segmentSuffix), int64(pos.Offset()), cause}
}
