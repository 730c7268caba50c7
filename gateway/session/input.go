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
	busy  bool   // The last read may have left more in the socket.
	small []byte
	large *[largeInput]byte
	own   []byte // for a frame that is longer still, or in place of large while memory is short
	room  []byte // for the next read, behind data
}

func newInput() *input {
	small := make([]byte, firstInput)
	return &input{small: small, data: small[:0], room: small}
}

// fill reads once. arrange must come before the next time.
func (in *input) fill(socket io.Reader) error {
	n, err := socket.Read(in.room)
	in.data = in.data[:len(in.data)+n]
	in.busy = n == len(in.room)
	return err
}

func (in *input) size() int {
	if in.large != nil {
		return largeInput + len(in.own)
	}
	return len(in.own)
}

// arrange moves what is left to the start of the buffer that suits a read of at most so many bytes.
func (in *input) arrange(ample bool, most int) {
	var buffer []byte
	switch left := len(in.data); {
	case left > largeInput*3/4:
		if len(in.own)-left < largeInput/4 {
			in.own = make([]byte, 2*left)
		}
		buffer = in.own
	case left <= len(in.small)/2 && !in.busy:
		if in.size() > 0 && len(in.small) < smallInput {
			in.small = make([]byte, smallInput)
		}
		buffer, in.own = in.small, nil
	case ample:
		if in.large == nil {
			in.borrow()
		}
		buffer, in.own = in.large[:], nil
	default:
		if len(in.own) < left+most || len(in.own) > 4*(left+most) {
			in.own = make([]byte, max(left, most)+most)
		}
		buffer = in.own
	}
	if len(in.data) > 0 && &in.data[0] != &buffer[0] {
		copy(buffer, in.data)
	}
	if in.large != nil && &buffer[0] != &in.large[0] {
		in.giveBack()
	}
	left := len(in.data)
	in.data, in.room = buffer[:left], buffer[left:min(len(buffer), left+most)]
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
