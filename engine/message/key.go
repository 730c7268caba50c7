package message

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
)

// The names by which a producer makes a send safe to repeat, or addresses one durable subscription.
const (
	// DuplicateKey is Artemis's. It stays on the message.
	DuplicateKey = "_AMQ_DUPL_ID"
	// HiddenKey is for a program that passes other people's messages on. It takes the place of DuplicateKey, even if it
	// is empty, and no consumer sees it.
	HiddenKey      = "_SLUICE_DUPL_ID"
	ToSubscription = "_SLUICE_SUBSCRIPTION"
	ToClientID     = "_SLUICE_CLIENT_ID"
)

// KeyLen is the length of a Key.
const KeyLen = 16

// Key is the start of the SHA-256 of a duplicate key, so two keys that differ never have the same in practice. The
// zero Key is none.
type Key [KeyLen]byte

// IsSet reports whether there is a key.
func (k *Key) IsSet() bool {
	return binary.LittleEndian.Uint64(k[:8])|binary.LittleEndian.Uint64(k[8:]) != 0
}

// Recipient names the one durable subscription that a topic message is for.
type Recipient struct {
	ClientID, Name string
}

// keyOf reads a key of any type as its text, so that it is the same in every protocol. An empty one, which is most
// likely an unset variable, is none.
func keyOf(value Scalar) (Key, error) {
	if value.IsNull() {
		return Key{}, errors.New("is no text, number or binary")
	}
	var room [128]byte
	text := value.Append(room[:0])
	if len(text) == 0 {
		return Key{}, nil
	}
	sum := sha256.Sum256(text)
	return Key(sum[:KeyLen]), nil
}

func (m *Message) recipient() *Recipient {
	if m.Recipient == nil {
		m.Recipient = &Recipient{}
	}
	return m.Recipient
}
