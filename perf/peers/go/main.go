// A hand-written replication loop on franz-go.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const commitInterval = time.Second

// settings is the one argument, as JSON.
type settings struct {
	Brokers     string
	Source      string
	Targets     []string
	Group       string
	Job         string
	Codec       string
	Validate    bool
	LingerMs    int    `json:"linger_ms"`
	FetchBytes  int32  `json:"fetch_bytes"`
	CAFile      string `json:"ca_file"`
	ExactlyOnce bool   `json:"exactly_once"`
	Lines       bool
}

func main() {
	var s settings
	must(json.Unmarshal([]byte(os.Args[1]), &s))
	// Both 100 and 1,600 cost more CPU.
	debug.SetGCPercent(400)
	stop, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	switch {
	case s.Lines:
		editLines(&s)
	case s.ExactlyOnce:
		exactlyOnce(stop, &s)
	default:
		atLeastOnce(stop, &s)
	}
}

func atLeastOnce(stop context.Context, s *settings) {
	client, err := kgo.NewClient(append(options(s), kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitInterval))...)
	must(err)
	defer client.Close()
	for stop.Err() == nil {
		copyForInterval(stop, s, client, client.PollFetches)
		must(client.Flush(context.Background()))
		client.MarkCommitOffsets(client.UncommittedOffsets())
	}
	must(client.CommitMarkedOffsets(context.Background()))
}

func exactlyOnce(stop context.Context, s *settings) {
	session, err := kgo.NewGroupTransactSession(append(options(s), kgo.TransactionalID(s.Group))...)
	must(err)
	defer session.Close()
	for stop.Err() == nil {
		must(session.Begin())
		copyForInterval(stop, s, session.Client(), session.PollFetches)
		_, err := session.End(context.Background(), kgo.TryCommit)
		must(err)
	}
}

func copyForInterval(stop context.Context, s *settings, client *kgo.Client, poll func(context.Context) kgo.Fetches) {
	interval, cancel := context.WithTimeout(stop, commitInterval)
	defer cancel()
	written := func(_ *kgo.Record, err error) { must(err) }
	for interval.Err() == nil {
		fetches := poll(interval)
		fetches.EachError(func(_ string, _ int32, err error) {
			if !errors.Is(err, interval.Err()) {
				must(err)
			}
		})
		fetches.EachRecord(func(record *kgo.Record) {
			if apply(s, record) {
				client.Produce(context.Background(), record, written)
			}
		})
	}
}

func options(s *settings) []kgo.Opt {
	codec := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}[s.Codec]
	partitioner := kgo.ManualPartitioner()
	if s.Job == "rekey" {
		partitioner = kgo.StickyKeyPartitioner(nil)
	}
	chosen := []kgo.Opt{
		kgo.SeedBrokers(s.Brokers),
		kgo.ConsumerGroup(s.Group),
		kgo.ConsumeTopics(s.Source),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxPartitionBytes(s.FetchBytes),
		kgo.MaxBufferedRecords(100_000),
		kgo.ProducerLinger(time.Duration(s.LingerMs) * time.Millisecond),
		kgo.ProducerBatchCompression(codec),
		kgo.RecordPartitioner(partitioner),
	}
	if s.CAFile != "" {
		authority, err := os.ReadFile(s.CAFile)
		must(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority)
		chosen = append(chosen, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	return chosen
}

// editLines does the job on JSON Lines, from standard input to standard output.
func editLines(s *settings) {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(make([]byte, 1<<18), 1<<24)
	out := bufio.NewWriterSize(os.Stdout, 1<<18)
	var record kgo.Record
	for lines.Scan() {
		record.Value = lines.Bytes()
		if apply(s, &record) {
			_, err := fmt.Fprintf(out, "{\"topic\":%q,\"value\":%s}\n", record.Topic, record.Value)
			must(err)
		}
	}
	must(lines.Err())
	must(out.Flush())
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
