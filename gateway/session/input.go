package session

import "io"

const (
	firstInput = 512 // enough for a client that logs in, subscribes and waits
	smallInput = 2 << 10
	largeInput = 256 << 10
)

// largeInputs is not a sync.Pool, which forgets: a parser that still points into a forgotten buffer would
// keep it alive for as long as its connection idles.
var largeInputs = make(chan *[largeInput]byte, 32)

// input is a read buffer that is large only while the client keeps it full.
type input struct {
	data  []byte // read and not yet consumed
	busy  bool   // the last read may have left more in the socket
	small []byte
	large *[largeInput]byte
	huge  []byte // for a frame that is longer still
}

func newInput() *input { return &input{small: make([]byte, firstInput)} }

func (in *input) fill(socket io.Reader) error {
	buffer := in.arrange()
	n, err := socket.Read(buffer[len(in.data):])
	in.data = buffer[:len(in.data)+n]
	in.busy = len(in.data) == len(buffer)
	return err
}

// arrange moves what is left to the start of the buffer that suits the next read.
func (in *input) arrange() (buffer []byte) {
	switch left := len(in.data); {
	case left > largeInput*3/4:
		if len(in.huge)-left < largeInput/4 {
			in.huge = make([]byte, 2*left)
		}
		buffer = in.huge
	case left > len(in.small)/2 || in.busy:
		if in.large == nil {
			in.borrow()
		}
		buffer, in.huge = in.large[:], nil
	default:
		if in.large != nil && len(in.small) < smallInput {
			in.small = make([]byte, smallInput)
		}
		buffer, in.huge = in.small, nil
	}
	if len(in.data) > 0 && &in.data[0] != &buffer[0] {
		copy(buffer, in.data)
	}
	if len(buffer) <= smallInput {
		in.giveBack()
	}
	in.data = buffer[:len(in.data)]
	return buffer
}

func (in *input) borrow() {
	select {
	case in.large = <-largeInputs:
	default:
		in.large = new([largeInput]byte)
	}
}

func (in *input) giveBack() {
	if in.large == nil {
		return
	}
	select {
	case largeInputs <- in.large:
	default:
	}
	in.large = nil
}
