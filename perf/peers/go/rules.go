package main

import (
	"crypto/sha256"
	"encoding/hex"
	"log"
	"unsafe"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"
)

// apply edits and addresses the record in place, and says whether to send it.
func apply(s *settings, record *kgo.Record) bool {
	record.Topic = s.Targets[0]
	switch s.Job {
	case "copy":
		return true
	case "header":
		for _, header := range record.Headers {
			if header.Key == "tier" {
				return string(header.Value) == "gold"
			}
		}
		return false
	}

	// gjson's functions for bytes copy each result; a view as a string does not.
	order := unsafe.String(unsafe.SliceData(record.Value), len(record.Value))
	if s.Validate && !gjson.ValidBytes(record.Value) {
		log.Fatalf("invalid JSON at offset %d", record.Offset)
	}
	switch s.Job {
	case "routes":
		record.Topic = s.Targets[gjson.Get(order, "shop").Int()]
		return true
	case "rekey":
		record.Key = []byte(gjson.Get(order, "customer.id").Str)
		return true
	}
	if gjson.Get(order, "region").Str != "eu" || gjson.Get(order, "total").Num < 100 {
		return false
	}
	if s.Job == "redact" {
		record.Value = redact(order)
	}
	return true
}

// redact hashes the email and cuts out the card, which it takes to come later and not last.
func redact(order string) []byte {
	email, card := gjson.Get(order, "customer.email"), gjson.Get(order, "card")
	digest := sha256.Sum256([]byte(email.Str))
	edited := make([]byte, 0, len(order)+2*len(digest))
	edited = append(edited, order[:email.Index+1]...)
	edited = hex.AppendEncode(edited, digest[:])
	edited = append(edited, order[email.Index+len(email.Raw)-1:card.Index-len(`"card":`)]...)
	return append(edited, order[card.Index+len(card.Raw)+1:]...)
}
