package main

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const now = math.MaxInt64

// key is good for the entries from first to last, with both ends counted.
type key struct {
	public      ed25519.PublicKey
	first, last int64
}

// keyring has the oldest key first, and is never empty.
type keyring []key

var block = regexp.MustCompile(
	`(?s)(?:Signs entries (\d{1,18}) to (\d{1,18}|now)\s+)?(-----BEGIN PUBLIC KEY-----.*?-----END PUBLIC KEY-----)`)

func parseKeys(file string) (keyring, error) {
	var ring keyring
	blocks := block.FindAllStringSubmatch(file, -1)
	for _, found := range blocks {
		decoded, _ := pem.Decode([]byte(found[3]))
		if decoded == nil {
			return nil, errors.New("a key is not PEM")
		}
		parsed, _ := x509.ParsePKIXPublicKey(decoded.Bytes)
		public, ok := parsed.(ed25519.PublicKey)
		if !ok {
			return nil, errors.New("a key is not Ed25519")
		}
		k := key{public, 1, now}
		if found[1] != "" {
			k.first, _ = strconv.ParseInt(found[1], 10, 64)
			if found[2] != "now" {
				k.last, _ = strconv.ParseInt(found[2], 10, 64)
			}
		} else if len(blocks) > 1 {
			return nil, errors.New("one of several keys has no range")
		}
		ring = append(ring, k)
	}
	if len(ring) == 0 {
		return nil, errors.New("the key file has no key")
	}
	sort.SliceStable(ring, func(a, b int) bool { return ring[a].first < ring[b].first })
	return ring, nil
}

func (ring keyring) signerOf(sequence int64) (ed25519.PublicKey, error) {
	for _, k := range ring {
		if k.first <= sequence && sequence <= k.last {
			return k.public, nil
		}
	}
	return nil, fmt.Errorf("no key is good for entry %d", sequence)
}

func (ring keyring) has(public ed25519.PublicKey) bool {
	for _, k := range ring {
		if k.public.Equal(public) {
			return true
		}
	}
	return false
}

func signs(public ed25519.PublicKey, message []byte, signature string) bool {
	raw, err := hex.DecodeString(signature)
	return err == nil && ed25519.Verify(public, message, raw)
}

// openEntry checks an entry as it travels, and returns its leaf.
func (ring keyring) openEntry(signed object, event string) ([]byte, error) {
	if signed.text("event") != event || signed.count("format") != 1 {
		return nil, fmt.Errorf("not a %s entry of format 1", event)
	}
	public, err := ring.signerOf(signed.count("sequence"))
	if err != nil {
		return nil, err
	}
	entry := object{}
	for name, value := range signed {
		if name != "signature" {
			entry[name] = value
		}
	}
	leaf := canonical(entry)
	if !signs(public, leaf, signed.text("signature")) {
		return nil, fmt.Errorf("the %s entry's signature is bad", event)
	}
	return leaf, nil
}

// chain is the keys that the rotations give, or none if they break a rule.
func chain(rotations []any) (ring keyring) {
	for _, item := range rotations {
		rotation, _ := item.(object)
		retired, err1 := hex.DecodeString(rotation.text("retired"))
		next, err2 := hex.DecodeString(rotation.text("key"))
		if err1 != nil || err2 != nil || len(retired) != ed25519.PublicKeySize || len(next) != ed25519.PublicKeySize {
			return nil
		}
		if ring == nil {
			ring = keyring{{retired, 1, now}}
		}
		last := &ring[len(ring)-1]
		_, err := keyring{*last}.openEntry(rotation, "rotate")
		acceptance := fmt.Sprintf(
			"olvido rotate\n%s\n%s\n%s\n", rotation.text("previous"), rotation.text("retired"), rotation.text("key"))
		if err != nil || !last.public.Equal(ed25519.PublicKey(retired)) ||
			!signs(next, []byte(acceptance), rotation.text("accepted")) {
			return nil
		}
		last.last = rotation.count("sequence")
		ring = append(ring, key{next, last.last + 1, now})
	}
	return ring
}

// following is the chain if that has every key of the ring, and otherwise the ring itself.
func (ring keyring) following(rotations []any) keyring {
	longer := chain(rotations)
	for _, k := range ring {
		if !longer.has(k.public) {
			return ring
		}
	}
	return longer
}

type checkpoint struct {
	origin string
	size   int64
	root   tlog.Hash
}

// readCheckpoint checks no signature: the size has to be read first, since it says which key signs.
func readCheckpoint(text string) (c checkpoint, err error) {
	body, _, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(body, "\n")
	if len(lines) != 3 {
		return c, errors.New("a checkpoint has three lines")
	}
	c.origin = lines[0]
	c.size, err = strconv.ParseInt(lines[1], 10, 62)
	if err != nil || c.size < 0 || strconv.FormatInt(c.size, 10) != lines[1] {
		return c, errors.New("the checkpoint's size is malformed")
	}
	c.root, err = tlog.ParseHash(lines[2])
	return c, err
}

// openNote takes keys as `olvido key --note` prints them.
func openNote(text string, keys ...string) error {
	var verifiers []note.Verifier
	for _, line := range keys {
		verifier, err := note.NewVerifier(line)
		if err != nil {
			return err
		}
		verifiers = append(verifiers, verifier)
	}
	_, err := note.Open([]byte(text), note.VerifierList(verifiers...))
	return err
}

func (ring keyring) openCheckpoint(text string) (checkpoint, error) {
	c, err := readCheckpoint(text)
	if err != nil {
		return c, err
	}
	digest := sha256.Sum256(ring[0].public)
	if c.origin != fmt.Sprintf("olvido/%x", digest[:16]) {
		return c, errors.New("the checkpoint's origin is not of the first key")
	}
	public, err := ring.signerOf(c.size + 1)
	if err != nil {
		return c, err
	}
	line, err := note.NewEd25519VerifierKey(c.origin, public)
	if err != nil {
		return c, err
	}
	return c, openNote(text, line)
}
