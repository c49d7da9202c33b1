package wide4

import (
	"flag"
	"os"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "write job.sql afresh")

func TestJobFileIsTheMainJob(t *testing.T) {
	want := Shape{}.Script()
	if *rewrite {
		if err := os.WriteFile(Job, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(Job); string(got) != want {
		t.Errorf("job.sql is not what the benchmarks run; run this test with -rewrite (%v)", err)
	}
}
