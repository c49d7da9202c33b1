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
	documentCount, documentBytes = 10_000, 100_000
	patchRounds                  = 5
	// keyedDocuments is the example's table with a primary key. That takes bytes, and no descriptors.
	keyedDocuments = `CREATE TABLE documents (id BIGINT, title STRING, body BYTES, label STRING, label_ts BIGINT, embedding ARRAY<FLOAT>, model INT,
		PRIMARY KEY (id) NOT ENFORCED) WITH ('merge-engine' = 'partial-update', 'fields.label_ts.sequence-group' = 'label', 'fields.model.sequence-group' = 'embedding');
		CREATE TEMPORARY TABLE bodies (id BIGINT, title STRING, body BYTES) WITH ('connector' = 'filesystem', 'path' = '${DOCUMENTS}/bodies.jsonl', 'format' = 'json');
		INSERT INTO documents (id, title, body) SELECT * FROM bodies`
)

// runMerger runs a command on a warehouse, and returns what it prints.
func (b *bench) runMerger(warehouse string, env []string, args ...string) (string, *process, error) {
	var out strings.Builder
	if args[0] == "run" {
		args = append(args, "--state-dir", warehouse+"-state")
	}
	command := exec.CommandContext(b.ctx, b.binary, append(args, "--warehouse", warehouse, "--log-level", "warn")...)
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

// writeDocuments returns the digest of the last one.
func writeDocuments(folder string) (digest string, err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	bodies, err := os.Create(filepath.Join(folder, "bodies.jsonl"))
	if err != nil {
		return "", err
	}
	out := bufio.NewWriter(bodies)
	random := rand.NewChaCha8([32]byte{})
	body := make([]byte, documentBytes)
	catalogue := []byte(nil)
	for id := 0; id < documentCount && err == nil; id++ {
		_, _ = random.Read(body) // It cannot fail.
		catalogue = fmt.Appendf(catalogue, "%d,t%[1]d,%[1]d.bin\n", id)
		fmt.Fprintf(out, `{"id":%d,"title":"t%[1]d","body":"%s"}`+"\n", id, base64.StdEncoding.EncodeToString(body))
		err = os.WriteFile(filepath.Join(folder, fmt.Sprint(id, ".bin")), body, 0o600)
	}
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:]), errors.Join(err, out.Flush(), bodies.Close(), os.WriteFile(filepath.Join(folder, "catalogue.csv"), catalogue, 0o600))
}

// sendPatches gives a scattered fifth of the documents a label, and another fifth an embedding.
func (b *bench) sendPatches(client *kgo.Client, round int) error {
	var records []*kgo.Record
	for id := round; id < documentCount; id += patchRounds {
		records = append(records,
			&kgo.Record{Topic: "labels", Value: fmt.Appendf(nil, `{"id":%d,"label":"l%d","ts":%d}`, id, id%100, round)},
			&kgo.Record{Topic: "embeddings", Value: fmt.Appendf(nil, `{"id":%d,"embedding":[%d,0.5,%d,1],"model":1}`, (id+1)%documentCount, id, id%7)})
	}
	return client.ProduceSync(b.ctx, records...).FirstErr()
}

// documents runs examples/documents, and the same on a key table.
func (b *bench) documents() error {
	folder := filepath.Join(b.scratch, "documents")
	example := peer.Path("../examples/documents")
	defer os.RemoveAll(folder)
	digest, err := writeDocuments(filepath.Join(folder, "files"))
	client, clientErr := kgo.NewClient(kgo.SeedBrokers(b.broker.Address))
	if err := errors.Join(err, clientErr, os.WriteFile(filepath.Join(folder, "keyed.sql"), []byte(keyedDocuments), 0o600)); err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopics(b.ctx, 1, 1, nil, "labels", "embeddings"); err != nil {
		return err
	}
	defer func() { _, _ = admin.DeleteTopics(b.ctx, "labels", "embeddings") }()
	env := []string{"DOCUMENTS=" + filepath.Join(folder, "files"), "BROKERS=" + b.broker.Address}
	names := []string{"patched", "keyed"}
	loads := []string{filepath.Join(example, "load.sql"), filepath.Join(folder, "keyed.sql")}
	var loaded, patched [2]int64
	for i, name := range names {
		_, p, err := b.runMerger(filepath.Join(folder, name), env, "run", loads[i])
		if err != nil {
			return err
		}
		loaded[i] = folderBytes(filepath.Join(folder, name))
		fmt.Printf("%s: the load writes %.1f MB in %.1f s, with a peak of %d MiB\n", name, float64(loaded[i])/1e6, p.wall.Seconds(), p.peakBytes.Load()>>20)
	}
	for round := 0; round < patchRounds && err == nil; round++ {
		err = b.sendPatches(client, round)
		for i := 0; i < len(names) && err == nil; i++ {
			_, _, err = b.runMerger(filepath.Join(folder, names[i]), env, "run", filepath.Join(example, "patch.sql"), "--until-caught-up")
		}
	}
	want := fmt.Sprintf("%d,%[1]d,%d,%s", documentCount, documentCount*(documentCount-1)/2, digest)
	for i := 0; i < len(names) && err == nil; i++ {
		var got string
		got, _, err = b.runMerger(filepath.Join(folder, names[i]), nil, "sql", "--output", "csv", fmt.Sprint(
			"SELECT COUNT(label), COUNT(title), SUM(CAST(embedding[1] AS BIGINT)), MAX(CASE WHEN id = ", documentCount-1, " THEN SHA256(body) END) FROM documents"))
		patched[i] = folderBytes(filepath.Join(folder, names[i])) - loaded[i]
		if err == nil && !strings.Contains(got, want) {
			err = fmt.Errorf("the %s table has %s, and the right one %s", names[i], got, want)
		}
		fmt.Printf("%s: the patches write %.2f MB\n", names[i], float64(patched[i])/1e6)
	}
	if err == nil {
		_, _, err = b.runMerger(filepath.Join(folder, names[0]), nil, "sql", "CALL sys.compact('default.documents')")
	}
	if err != nil {
		return err
	}
	// No snapshot has expired, so every file that was written is still there.
	var blobBytes int64
	blobs, _ := filepath.Glob(filepath.Join(folder, names[0], "*", "documents", "*", "*.blob"))
	for _, name := range blobs {
		blobBytes += folderBytes(name)
	}
	b.atMost("documents, bytes of blob files over those of the documents", float64(blobBytes)/documentCount/documentBytes, 1.001)
	b.atLeast("documents, the key table's bytes for the patches over ours", float64(patched[1])/float64(patched[0]), 1)
	return nil
}
