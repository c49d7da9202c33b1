package integration

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"merger/internal/storage"
)

// s3Tests holds the tests that run both on a fake server, in TestS3, and on SeaweedFS, in TestInteropS3.
var s3Tests = map[string]func(*s3Lake){
	"faults":     testS3Faults,
	"lost-reply": testS3LostReply,
	"race":       func(s *s3Lake) { testPublishRace(s.lake, s.store, 5, 2) },
	"multipart":  testS3Multipart,
	"blobs":      testS3Blobs,
	"pages":      testS3Pages,
	"options":    testS3Options,
	"gateway":    testS3Gateway,
	"state":      func(s *s3Lake) { testDurableStateFollowsTheTable(s.lake) },
	"rebuild":    testS3RebuildSurvivesKills,
	"rename":     testS3RenameSurvivesKills,
	"rename-job": func(s *s3Lake) { testRenameStopsAWriter(s.lake) },
	"s3a":        testS3AInIceberg,
}

func runS3Tests(t *testing.T, server string) {
	for name, test := range s3Tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(onS3(newLake(t), server, name))
		})
	}
}

func TestS3(t *testing.T) {
	t.Parallel()
	backend := s3mem.New()
	if err := backend.CreateBucket(bucketName); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(gofakes3.New(backend).Server())
	t.Cleanup(server.Close)
	runS3Tests(t, server.Listener.Addr().String())
	// merger must refuse a store that ignores the condition on a write, since its commits depend on that condition.
	t.Run("probe", func(t *testing.T) {
		s := onS3(newLake(t), server.Listener.Addr().String(), "probe")
		s.set(func(*http.Request) string { return unconditional })
		s.failsSQL(1, sumTable("t"), "lets two writers create the same object", "If-None-Match")
		s.expect("SHOW TABLES", "")
	})
}

func TestRaceOnALocalDisk(t *testing.T) {
	t.Parallel()
	l := newLakeOnDisk(t)
	store, err := storage.Open(l.warehouse, nil)
	l.must(err)
	testPublishRace(l, store, 30, 6)
}

// In each round, several writers try to publish the same file at once. Exactly one must succeed, and the file must have
// that writer's content.
func testPublishRace(l *lake, store storage.Store, rounds, writers int) {
	for round := range rounds {
		name := fmt.Sprint("snapshot/snapshot-", round)
		var winners []string
		var mu sync.Mutex
		var racers sync.WaitGroup
		for racer := range writers {
			racers.Go(func() {
				err := store.Publish(l.Context(), name, fmt.Append(nil, racer))
				mu.Lock()
				if err == nil {
					winners = append(winners, fmt.Sprint(racer))
				} else if !errors.Is(err, fs.ErrExist) {
					l.Error(err)
				}
				mu.Unlock()
			})
		}
		racers.Wait()
		if data, err := storage.ReadFile(l.Context(), store, name); len(winners) != 1 || winners[0] != string(data) {
			l.Fatalf("%v have won, and the file holds %s, %v", winners, data, err)
		}
	}
}

// Jobs and statements must give the right rows while 15 percent of their requests meet a fault.
func testS3Faults(s *s3Lake) {
	s.injectRandomFaults(0.15)
	job := s.fileJob("", deadLetter, "n")
	for round := 1; round <= 3; round++ {
		s.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":2,"n":2}`, `{`)
		s.merger("run", job)
		s.must(os.RemoveAll(s.state))
	}
	s.sql("UPDATE t SET n = n * 10 WHERE id = 2; CALL sys.compact('default.t'); " +
		"CALL sys.expire_snapshots('default.t', 1)")
	s.expect("SELECT n FROM t ORDER BY id", "3 60")
	s.expect("SELECT `offset` FROM t_dead_letters ORDER BY 1", "3 6 9")
	s.sql("DROP TABLE t")
	s.expect("SHOW TABLES", "")
	if met := s.faults(); len(met) != 8 {
		s.Errorf("the proxy has not made every fault: %v", met)
	}
}

// The reply to the first write of each snapshot is lost, so the retry is told that the snapshot already exists. merger
// must recognise the snapshot as its own, and not commit twice.
func testS3LostReply(s *s3Lake) {
	seen := map[string]bool{}
	s.set(func(r *http.Request) (fault string) {
		if r.Header.Get("If-None-Match") != "" && !seen[r.URL.Path] {
			seen[r.URL.Path] = true
			fault = droppedReply
		}
		return fault
	})
	s.appendLines("events.jsonl", `{"id":1,"n":1}`)
	s.merger("run", s.fileJob("", "", "n"))
	s.sql("INSERT INTO t VALUES (1, 2)")
	s.expect("SELECT n FROM t", "3")
	s.expect("SELECT COUNT(*) FROM `t$snapshots`", "3")
}

// A gateway answers some reads with a 404 although the file exists: the first read of each new snapshot, and every
// second read of a tag. merger must not conclude that those files are missing.
func testS3Gateway(s *s3Lake) {
	written := map[string]bool{}
	tagReads := 0
	s.set(func(r *http.Request) string {
		name := r.URL.Path
		switch {
		case r.Method == http.MethodPut:
			written[name] = true
		case r.Method == http.MethodGet && strings.Contains(name, "/tag/tag-"):
			tagReads++
			if tagReads%2 == 1 {
				return bareNotFound
			}
		case r.Method == http.MethodGet && written[name] && strings.Contains(name, "/snapshot/snapshot-"):
			delete(written, name)
			return bareNotFound
		}
		return ""
	})
	s.sql(sumTable("t") + `INSERT INTO t VALUES (1, 1);
		CALL sys.create_tag('default.t', 'keep');
		INSERT INTO t VALUES (1, 2);
		CALL sys.compact('default.t');
		INSERT INTO t VALUES (1, 4);
		CALL sys.expire_snapshots('default.t', 1)`)
	s.expect("SELECT n FROM t", "7")
	s.expect("SELECT n FROM t /*+ OPTIONS('scan.tag-name' = 'keep') */", "1")
	if met := s.faults()[bareNotFound]; met < 5 {
		s.Errorf("the proxy has answered only %d requests with a 404", met)
	}
}

// Iceberg metadata uses the scheme, s3a or s3, with which the warehouse was opened. Under either scheme it is the same
// table.
func testS3AInIceberg(s *s3Lake) {
	newest := func() string {
		hint, err := storage.ReadFile(s.Context(), s.store, "default.db/t/metadata/version-hint.text")
		s.must(err)
		data, err := storage.ReadFile(s.Context(), s.store, "default.db/t/metadata/v"+string(hint)+".metadata.json")
		s.must(err)
		return string(data)
	}
	s.warehouse = strings.Replace(s.warehouse, "s3://", "s3a://", 1)
	s.sql("CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED) WITH (" + asIceberg + "); INSERT INTO t VALUES (1)")
	first := newest()
	if !strings.Contains(first, `"manifest-list":"s3a://`) || strings.Contains(first, "s3://") {
		s.Errorf("the metadata does not have the warehouse's scheme: %s", first)
	}
	s.warehouse = strings.Replace(s.warehouse, "s3a://", "s3://", 1)
	s.sql("INSERT INTO t VALUES (2)")
	identity, _, _ := strings.Cut(first, `"location"`)
	if second := newest(); !strings.HasPrefix(second, identity+`"location":"s3://`) {
		s.Errorf("under the other scheme, it is not the same table: %s", second)
	}
}

func testS3Blobs(s *s3Lake) {
	s.expect("CREATE TABLE t (id INT, z BLOB)"+withDataEvolution+
		"INSERT INTO t VALUES (1, X'61'), (2, X'62'); DELETE FROM t WHERE id = 1;"+materializeDeletions+
		"CALL sys.create_global_index('default.t', 'id', 'btree'); "+
		"SELECT CAST(z AS STRING), _ROW_ID FROM t WHERE id = 2", "b,2")
}

// A large file is uploaded in three parts. One part is refused at first, and the reply to the upload's completion is
// lost.
func testS3Multipart(s *s3Lake) {
	var parts, completions atomic.Int32
	s.set(func(r *http.Request) string {
		query := r.URL.Query()
		switch {
		case query.Has("partNumber"):
			part := parts.Add(1)
			if part == 2 {
				return slowDown
			}
		case r.Method == http.MethodPost && query.Has("uploadId"):
			completion := completions.Add(1)
			if completion == 1 {
				return droppedReply
			}
		}
		return ""
	})
	store, err := openS3(s.URL, s.warehouse)
	s.must(err)
	data := make([]byte, 20<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	s.must(storage.WriteFile(s.Context(), store, "large", data))
	s.injectRandomFaults(0.5)
	if read, err := storage.ReadFile(s.Context(), store, "large"); string(read) != string(data) || parts.Load() != 4 {
		s.Errorf("read %d bytes of %d that went in %d requests: %v", len(read), len(data), parts.Load(), err)
	}
	s.must(storage.WriteFile(s.Context(), store, "empty", nil))
	if read, err := storage.ReadFile(s.Context(), store, "empty"); len(read) > 0 || err != nil {
		s.Errorf("an empty object reads as %q, %v", read, err)
	}
}

// A listing returns at most 1,000 names at a time. merger must find the snapshots even if they come after more names
// than that.
func testS3Pages(s *s3Lake) {
	s.sql(sumTable("t") + "INSERT INTO t VALUES (1, 1)")
	for i := range 1010 {
		s.must(s.store.Replace(context.Background(), fmt.Sprint("default.db/t/snapshot/a-", i), []byte("x")))
	}
	s.sql("INSERT INTO t VALUES (1, 2)")
	s.expect("SELECT n FROM t", "3")
}

func testS3Options(s *s3Lake) {
	s.env = append(s.env, "AWS_ENDPOINT_URL=", "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=",
		"AWS_SHARED_CREDENTIALS_FILE=none", "AWS_CONFIG_FILE=none", "SECRET="+password)
	warehouse := s.warehouse
	endpoint := "'s3.endpoint' = '" + s.URL + "'"
	s.warehouse = s.dir
	login := endpoint + ", 's3.access-key' = '" + accessKey + "', " +
		"'s3.secret-key' = '${SECRET}', 's3.path.style.access' = 'true'"
	in := func(warehouse, options, statements string) []string {
		const inCatalog = "CREATE CATALOG c WITH ('type' = 'paimon', 'warehouse' = '%s', %s); USE CATALOG c; %s"
		script := fmt.Sprintf(inCatalog, warehouse, options, statements)
		return []string{"sql", "--log-level=debug", "--output=csv", script}
	}
	s.merger(in(warehouse, login, sumTable("t")+"INSERT INTO t VALUES (1, 1)")...)
	s.sql("CREATE TABLE p (id INT PRIMARY KEY NOT ENFORCED) " +
		"WITH ('connector' = 'paimon', 'auto-create' = 'true', 'path' = '" + warehouse + "/p', " + login + ")")
	s.noSecretIn(s.download())

	s.fails(2, in(warehouse, endpoint, ""), "no credentials", "s3.access-key")
	s.fails(2, in(warehouse, endpoint+", 's3.acess-key' = 'x'", ""), "did you mean 's3.access-key'")
	s.fails(2, in(warehouse, endpoint+", 's3.access-key' = 'x'", ""), "only one of")
	s.fails(2, in(warehouse, login+", 's3.encryption.algorithm' = 'SSE-C'", ""), "s3.encryption.algorithm")
	s.fails(2, in("s3://absent", login, ""), "NoSuchBucket", "create the bucket")
	s.fails(2, in("s3://key:${SECRET}@lake/x", endpoint, ""), "with no login")
	s.fails(2, in("hdfs://node/lake", login, ""), "hdfs:// is not supported")
	s.fails(2, in(warehouse, login+", 'metastore' = 'hive'", ""), "hive")
	s.set(func(*http.Request) string { return slowDown })
	s.fails(2, in(warehouse, login+", 's3.attempts.maximum' = '2'", ""), "SlowDown")

	s.set(nil)
	s.warehouse = warehouse
	got := s.merger("sql", "--output=csv", "SELECT n FROM t",
		"-Ds3.endpoint="+s.URL, "-Ds3.access-key="+accessKey, "-Ds3.secret-key="+password)
	if !strings.HasSuffix(got, "\n1\n") {
		s.Errorf("got %q", got)
	}
}
