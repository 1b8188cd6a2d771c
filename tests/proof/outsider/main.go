// Outsider checks Olvido's proofs, receipts, checkpoints and slips by docs/proofs.md, and shares no code with Olvido.
// It exits with 0 if it accepts, with 1 if it refuses, and with 2 if it is used wrongly.
//
//	outsider -public-key FILE -proof FILE [-checkpoint FILE]
//	outsider -public-key FILE (-receipt FILE | -checkpoint FILE)
//	outsider -note-keys FILE -checkpoint FILE
//	outsider -slip FILE (-receipt FILE | -proof FILE) [-user ID] [-wording WORDS]
package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// inputs has each flag that was given: the text of its file, or for a user and a wording the value itself.
type inputs map[string]string

func (in inputs) has(name string) bool {
	_, ok := in[name]
	return ok
}

func (in inputs) document(kind string) (object, error) {
	o, err := parse([]byte(in[kind]))
	if err == nil && (o.text("olvido") != kind || o.count("format") != 1) {
		err = fmt.Errorf("not a %s of format 1", kind)
	}
	return o, err
}

func hashes(value any) (out []tlog.Hash, err error) {
	list, ok := value.([]any)
	if !ok {
		return nil, errors.New("not a list of hashes")
	}
	for _, item := range list {
		text, _ := item.(string)
		hash, err := tlog.ParseHash(text)
		if err != nil {
			return nil, err
		}
		out = append(out, hash)
	}
	return out, nil
}

func checkInclusion(ring keyring, receipt object, path any, head checkpoint) error {
	leaf, err := ring.openEntry(receipt, "receipt")
	if err != nil {
		return err
	}
	inclusion, err := hashes(path)
	if err != nil {
		return err
	}
	return tlog.CheckRecord(inclusion, head.size, head.root, receipt.count("sequence")-1, tlog.RecordHash(leaf))
}

func checkGrowth(ring keyring, proof object, text string, head checkpoint) error {
	kept, err := ring.openCheckpoint(text)
	if err != nil {
		return err
	}
	if kept.size != proof.count("since") || kept.size > head.size {
		return errors.New("the proof is not from the kept checkpoint's size")
	}
	consistency, err := hashes(proof["consistency"])
	if err != nil {
		return err
	}
	if kept.size > 0 {
		return tlog.CheckTree(consistency, head.size, head.root, kept.size, kept.root)
	}
	// CheckTree takes no empty tree.
	if len(consistency) > 0 || kept.root != sha256.Sum256(nil) || head.size == 0 && head.root != kept.root {
		return errors.New("not a proof from an empty log")
	}
	return nil
}

// checkProof returns the proof's receipt, if it has one.
func checkProof(ring keyring, in inputs) (object, error) {
	proof, err := in.document("proof")
	if err != nil {
		return nil, err
	}
	rotations, _ := proof["rotations"].([]any)
	ring = ring.following(rotations)
	head, err := ring.openCheckpoint(proof.text("checkpoint"))
	if err != nil {
		return nil, err
	}
	if head.size+1 < ring[len(ring)-1].first {
		return nil, errors.New("a retired key signed the checkpoint")
	}
	receipt, _ := proof["receipt"].(object)
	if proof["receipt"] != nil {
		if err := checkInclusion(ring, receipt, proof["inclusion"], head); err != nil {
			return nil, fmt.Errorf("inclusion: %w", err)
		}
	}
	if in.has("checkpoint") {
		if err := checkGrowth(ring, proof, in["checkpoint"], head); err != nil {
			return nil, fmt.Errorf("consistency: %w", err)
		}
	}
	return receipt, nil
}

// checkSigned checks a proof or a bare receipt, and returns the receipt.
func checkSigned(keyFile string, in inputs) (object, error) {
	ring, err := parseKeys(keyFile)
	if err != nil {
		return nil, err
	}
	if in.has("proof") {
		return checkProof(ring, in)
	}
	receipt, err := parse([]byte(in["receipt"]))
	if err == nil {
		_, err = ring.openEntry(receipt, "receipt")
	}
	return receipt, err
}

func checkSlip(in inputs) error {
	slip, err := in.document("slip")
	if err != nil {
		return err
	}
	secret, err := hex.DecodeString(slip.text("secret"))
	if err != nil || len(secret) != 32 {
		return errors.New("the slip's secret is malformed")
	}
	mac := func(message []byte) string {
		h := hmac.New(sha256.New, secret)
		h.Write(message)
		return hex.EncodeToString(h.Sum(nil))
	}
	receipt, err := checkSigned(slip.text("public_key"), in)
	if err != nil {
		return err
	}
	// Go's standard library cannot normalise, so the words have to come in NFC.
	words := strings.Join(strings.Fields(in["wording"]), " ")
	if in.has("wording") && mac([]byte("wording\n"+words)) != slip.text("wording") {
		return errors.New("the slip is for other words")
	}
	request := object{"kind": slip["kind"], "reference": slip["reference"], "user_id": nil, "wording": slip["wording"]}
	if in.has("user") {
		request["user_id"] = in["user"]
	}
	if receipt.text("reference") != slip.text("reference") || receipt.text("requester") != mac(canonical(request)) {
		return errors.New("the receipt is not about this request")
	}
	return nil
}

func check(in inputs) error {
	signed := in.has("proof") || in.has("receipt")
	switch {
	case in.has("slip") && signed:
		return checkSlip(in)
	case in.has("public-key") && signed:
		_, err := checkSigned(in["public-key"], in)
		return err
	case in.has("public-key") && in.has("checkpoint"):
		ring, err := parseKeys(in["public-key"])
		if err == nil {
			_, err = ring.openCheckpoint(in["checkpoint"])
		}
		return err
	case in.has("note-keys") && in.has("checkpoint"):
		return openNote(in["checkpoint"], strings.Fields(in["note-keys"])...)
	}
	flag.Usage()
	os.Exit(2)
	return nil
}

func main() {
	in := inputs{}
	for _, name := range []string{"public-key", "note-keys", "proof", "receipt", "checkpoint", "slip"} {
		name := name
		flag.Func(name, "a `file`", func(path string) error {
			data, err := os.ReadFile(path)
			in[name] = string(data)
			return err
		})
	}
	flag.Func("user", "with -slip: your `id`", func(id string) error { in["user"] = id; return nil })
	flag.Func("wording", "with -slip: your `words`, in NFC", func(words string) error { in["wording"] = words; return nil })
	flag.Parse()
	if err := check(in); err != nil {
		fmt.Println("refused:", err)
		os.Exit(1)
	}
	fmt.Println("ok")
}
