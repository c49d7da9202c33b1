//go:build linux

package main

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

const (
	documentCount = 10_000
	documentBytes = 100_000
	patchRounds   = 5
	// keyedDocuments loads the example's documents into a table with a primary key. Such a table stores each body as
	// bytes, and cannot take it by descriptor.
	keyedDocuments = `
		CREATE TABLE documents (
			id BIGINT, title STRING, body BYTES, label STRING, label_ts BIGINT, embedding ARRAY<FLOAT>, model INT,
			PRIMARY KEY (id) NOT ENFORCED
		) WITH (
			'merge-engine' = 'partial-update',
			'fields.label_ts.sequence-group' = 'label', 'fields.model.sequence-group' = 'embedding');
		CREATE TEMPORARY TABLE bodies (id BIGINT, title STRING, body BYTES)
			WITH ('connector' = 'filesystem', 'path' = '${DOCUMENTS}/bodies.jsonl', 'format' = 'json');
		INSERT INTO documents (id, title, body) SELECT * FROM bodies`
)

// runMerger runs a command on a warehouse, and returns what it prints.
func (b *bench) runMerger(warehouse string, env []string, args ...string) (string, *process, error) {
	var out strings.Builder
	if args[0] == "run" {
		args = append(args, "--state-dir", warehouse+"-state")
	}
	args = append(args, "--warehouse", warehouse, "--log-level", "warn")
	command := exec.CommandContext(b.ctx, b.binary, args...)
	command.Stdout = &out
	command.Stderr = os.Stderr
	command.Env = append(os.Environ(), env...)
	p, err := launch(command, job{setup: merger})
	if err != nil {
		return "", nil, err
	}
	<-p.ended
	return out.String(), p, p.err
}

// writeDocuments writes each document as a file of its own, and as a line of bodies.jsonl. It returns the SHA-256 of
// the last document.
func writeDocuments(folder string) (digest string, err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	bodies, err := os.Create(filepath.Join(folder, "bodies.jsonl"))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, bodies.Close()) }()
	out := bufio.NewWriter(bodies)
	random := rand.NewChaCha8([32]byte{})
	body := make([]byte, documentBytes)
	var catalogue []byte
	for id := range documentCount {
		_, _ = random.Read(body) // It cannot fail.
		catalogue = fmt.Appendf(catalogue, "%d,t%[1]d,%[1]d.bin\n", id)
		fmt.Fprintf(out, `{"id":%d,"title":"t%[1]d","body":"%s"}`+"\n", id, base64.StdEncoding.EncodeToString(body))
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(id, ".bin")), body, 0o600); err != nil {
			return "", err
		}
	}
	if err := os.WriteFile(filepath.Join(folder, "catalogue.csv"), catalogue, 0o600); err != nil {
		return "", err
	}
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:]), out.Flush()
}

// sendPatches gives a scattered fifth of the documents a label, and another fifth an embedding.
func (b *bench) sendPatches(client *kgo.Client, round int) error {
	var records []*kgo.Record
	for id := round; id < documentCount; id += patchRounds {
		label := fmt.Appendf(nil, `{"id":%d,"label":"l%d","ts":%d}`, id, id%100, round)
		embedding := fmt.Appendf(nil, `{"id":%d,"embedding":[%d,0.5,%d,1],"model":1}`, (id+1)%documentCount, id, id%7)
		records = append(records,
			&kgo.Record{Topic: "labels", Value: label}, &kgo.Record{Topic: "embeddings", Value: embedding})
	}
	return client.ProduceSync(b.ctx, records...).FirstErr()
}

// documentTable is one of the two tables that the measure documents compares.
type documentTable struct {
	name       string
	warehouse  string
	loadScript string
	// loadedBytes is the size of the warehouse after the load.
	loadedBytes int64
	// patchBytes is what the patches have added to that size.
	patchBytes int64
}

// documents runs examples/documents, which patches a table by 'merger.key', and does the same with a primary key.
func (b *bench) documents() error {
	folder := filepath.Join(b.scratch, "documents")
	example := peer.Path("../examples/documents")
	defer os.RemoveAll(folder)
	digest, err := writeDocuments(filepath.Join(folder, "files"))
	if err != nil {
		return err
	}
	patched := &documentTable{name: "patched", loadScript: filepath.Join(example, "load.sql")}
	keyed := &documentTable{name: "keyed", loadScript: filepath.Join(folder, "keyed.sql")}
	if err := os.WriteFile(keyed.loadScript, []byte(keyedDocuments), 0o600); err != nil {
		return err
	}
	tables := []*documentTable{patched, keyed}
	env := []string{"DOCUMENTS=" + filepath.Join(folder, "files"), "BROKERS=" + b.broker.Address}
	for _, table := range tables {
		table.warehouse = filepath.Join(folder, table.name)
		_, p, err := b.runMerger(table.warehouse, env, "run", table.loadScript)
		if err != nil {
			return err
		}
		table.loadedBytes = folderBytes(table.warehouse)
		fmt.Printf("%s: the load writes %.1f MB in %.1f s, with a peak of %d MiB\n",
			table.name, float64(table.loadedBytes)/1e6, p.wall.Seconds(), p.peakBytes.Load()>>20)
	}
	if err := b.patchDocuments(tables, filepath.Join(example, "patch.sql"), env); err != nil {
		return err
	}
	for _, table := range tables {
		table.patchBytes = folderBytes(table.warehouse) - table.loadedBytes
		fmt.Printf("%s: the patches write %.2f MB\n", table.name, float64(table.patchBytes)/1e6)
		if err := b.checkDocuments(table, digest); err != nil {
			return err
		}
	}
	if _, _, err := b.runMerger(patched.warehouse, nil, "sql", "CALL sys.compact('default.documents')"); err != nil {
		return err
	}
	// No snapshot has expired, so every file that was written is still there.
	var blobBytes int64
	blobs, _ := filepath.Glob(filepath.Join(patched.warehouse, "*", "documents", "*", "*.blob"))
	for _, name := range blobs {
		blobBytes += folderBytes(name)
	}
	blobRatio := float64(blobBytes) / documentCount / documentBytes
	b.atMost("documents, bytes of blob files over those of the documents", blobRatio, 1.001)
	patchRatio := float64(keyed.patchBytes) / float64(patched.patchBytes)
	b.atLeast("documents, the key table's bytes for the patches over ours", patchRatio, 1)
	return nil
}

// patchDocuments sends the patches in rounds, and applies each round to all tables.
func (b *bench) patchDocuments(tables []*documentTable, script string, env []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.broker.Address))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopics(b.ctx, 1, 1, nil, "labels", "embeddings"); err != nil {
		return err
	}
	defer func() { _, _ = admin.DeleteTopics(b.ctx, "labels", "embeddings") }()
	for round := range patchRounds {
		if err := b.sendPatches(client, round); err != nil {
			return err
		}
		for _, table := range tables {
			if _, _, err := b.runMerger(table.warehouse, env, "run", script, "--until-caught-up"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) checkDocuments(table *documentTable, lastDigest string) error {
	query := fmt.Sprintf("SELECT COUNT(label), COUNT(title), SUM(CAST(embedding[1] AS BIGINT)), "+
		"MAX(CASE WHEN id = %d THEN SHA256(body) END) FROM documents", documentCount-1)
	want := fmt.Sprintf("%d,%[1]d,%d,%s", documentCount, documentCount*(documentCount-1)/2, lastDigest)
	got, _, err := b.runMerger(table.warehouse, nil, "sql", "--output", "csv", query)
	if err == nil && !strings.Contains(got, want) {
		return fmt.Errorf("the %s table has %s, and should have %s", table.name, got, want)
	}
	return err
}
