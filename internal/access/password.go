package access

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const (
	hashScheme = "pbkdf2-sha256"
	mostRounds = 6_000_000

	longestPassword = 1024
)

// CheckPassword refuses a password that some protocol could not carry.
func CheckPassword(password string) error {
	switch {
	case password == "":
		return errors.New("the password is empty")
	case len(password) > longestPassword:
		return fmt.Errorf("the password is longer than %d bytes", longestPassword)
	case strings.ContainsFunc(password, unicode.IsControl):
		return errors.New("the password holds a line break or another control character")
	}
	return nil
}

// Hash returns a password as it is stored: "pbkdf2-sha256:ROUNDS:SALT:KEY".
func Hash(password string) string { return HashWith(password, rounds) }

// HashWith is Hash at another cost.
func HashWith(password string, rounds int) string {
	return hash{rounds: rounds, salt: rand.Text()}.of(password)
}

// CheckHash refuses what Hash did not write.
func CheckHash(text string) error {
	_, err := parseHash(text)
	return err
}

type hash struct {
	rounds int
	salt   string
	key    []byte
}

func parseHash(text string) (h hash, err error) {
	if fields := strings.Split(text, ":"); len(fields) == 4 && fields[0] == hashScheme {
		h.rounds, _ = strconv.Atoi(fields[1])
		h.salt = fields[2]
		h.key, _ = hex.DecodeString(fields[3])
	}
	if h.rounds < 1 || h.rounds > mostRounds || len(h.key) != sha256.Size {
		return h, errors.New("it is not a password hash: make one with `sluice user hash`")
	}
	return h, nil
}

func (h hash) of(password string) string {
	return fmt.Sprintf("%s:%d:%s:%x", hashScheme, h.rounds, h.salt, h.derive(password))
}

func (h hash) derive(password string) []byte {
	key, _ := pbkdf2.Key(sha256.New, password, []byte(h.salt), h.rounds, sha256.Size) // It fails only for a key of another length.
	return key
}

// matches reports whether a password has this hash. It is slow.
func matches(stored, password string) bool {
	h, err := parseHash(stored)
	return err == nil && subtle.ConstantTimeCompare(h.derive(password), h.key) == 1
}
