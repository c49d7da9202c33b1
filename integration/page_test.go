//go:build interop

package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/runtime/status"
)

var screenshots = flag.String("screenshots", "", "let the page's charts fill, and save pictures of it in this `folder`")

// browser has the status page open.
type browser struct {
	*served
	ctx context.Context
}

func (s *served) browse(address string) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(3*time.Minute))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	s.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithErrorf(func(string, ...any) {}))
	s.Cleanup(closeTab)
	s.must(chromedp.Listen(ctx, func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			s.Error("the page throws: ", e.ExceptionDetails)
		case *log.EventEntryAdded:
			if e.Entry.Source != "network" && e.Entry.Level == "error" {
				s.Error("the browser says: ", e.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if !strings.Contains(e.Request.URL, strings.TrimPrefix(s.url, "http://")) {
				s.Error("the page asks for ", e.Request.URL)
			}
		}
	}))
	s.must(chromedp.Do(ctx, chromedp.Navigate(address)))
	return &browser{s, ctx}
}

func (b *browser) evaluate(script string) string {
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	b.must(err)
	return text
}

func (b *browser) shows(selector string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		b.eventually(selector+" to show "+part, func() bool {
			return strings.Contains(b.evaluate(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(n => n.checkVisibility()).map(n => n.textContent)", selector)), part)
		})
	}
}

// look checks the page in light, in dark and on a telephone.
func (b *browser) look(name string) {
	colours := map[string]bool{}
	for _, view := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 390}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}})
		b.must(errors.Join(err, chromedp.Do(b.ctx, chromedp.EmulateViewport(view.width, 700), chromedp.Sleep(1200*time.Millisecond))))
		colours[b.evaluate("getComputedStyle(document.body).backgroundColor")] = true
		if b.evaluate("document.documentElement.scrollWidth > innerWidth") != "false" {
			b.Errorf("%s, %s: the page is wider than its window", name, view.name)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.must(err)
			b.must(os.WriteFile(filepath.Join(*screenshots, name+"-"+view.name+".png"), picture, 0o666))
		}
	}
	if len(colours) != 2 {
		b.Error("light and dark are ", colours)
	}
}

// shop sends the demo's three streams until the test ends. The payments are as old as delay says.
func (k *kafkaLake) shop(delay *atomic.Int64) {
	done := make(chan struct{})
	random := rand.New(rand.NewPCG(1, 2))
	k.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for tick := 0; k.Context().Err() == nil; tick++ {
			for i, format := range []string{
				`{"id":%d,"customer":"客户 %[1]d","status":"paid","ts":%d}`, `{"order_id":%d,"amount":9.5,"ts":%d}`, `{"order_id":%d,"city":"Oslo","ts":%d}`,
			} {
				at := time.Now().Add(-time.Duration(delay.Load() * int64(i%2)))
				for range int(float64(60-20*i) * (1 + 0.3*math.Sin(float64(tick)/40+2*float64(i)))) {
					k.client.Produce(k.Context(), &kgo.Record{
						Topic: words("orders payments scans")[i], Timestamp: at, Value: fmt.Appendf(nil, format, random.IntN(5000), tick-random.IntN(8)*random.IntN(8)),
					}, nil)
				}
			}
			time.Sleep(100 * time.Millisecond)
		}
	}()
}

func TestSlowPage(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders", "payments", "scans"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	k := &kafkaLake{lake: newLake(t), brokers: cluster.ListenAddrs()[0], topic: "orders"}
	k.client = k.connect()
	k.env = append(k.env, "BROKERS="+k.brokers, "MERGER_HTTP_TOKEN="+password)
	var delay atomic.Int64
	k.shop(&delay)
	args := []string{k.write("job.sql", k.page("internal/command/demo/job.sql")), "-D", "merger.on-error=dead-letter", "--group", "shop", "--group-timeout", "5m"}
	s := k.serve(args...)
	s.token = password
	b := s.browse(strings.Replace(s.url, "//", "//me:"+password+"@", 1))
	fill := func(seconds int) {
		for ; *screenshots != "" && seconds > 0; seconds-- {
			time.Sleep(time.Second)
			delay.Add(min(delay.Load(), int64(8*time.Second)))
		}
	}

	const markup = `<img src=x onerror="document.title='run'">`
	k.produce(time.Now(), fmt.Sprintf(`{"id":9007199254740993,"customer":%q,"ts":1}`, markup+", {a:1}"))
	s.await("the row", func(*status.Status) bool {
		code, _ := s.get("/v1/tables/wide/rows/9007199254740993")
		return code == 200
	})
	b.shows("#verdict", "All streams are fresh")
	b.shows("#flow .node", "payments", "pay_ts", "customer", " late (")
	find := func(key string) {
		k.must(chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS("#key input"), key+"\r")))
		b.evaluate("document.querySelector('#key input').select()")
	}
	find("9007199254740993")
	b.shows("#row td", "id,9007199254740993,customer", "<img src=x", "{a:1}")
	find("soon")
	b.shows("#row", "id is BIGINT")
	fill(56)
	find("7")
	if got := b.evaluate("['#flow path', '#throughput polyline', '#freshness polyline'].map(s => document.querySelectorAll(s).length)"); got != "3,3,3" {
		t.Error("ribbons and lines: ", got)
	}
	b.shows("#checkpoints, #levels", "Snapshot", "Level")
	b.look("healthy")

	delay.Store(int64(time.Minute))
	fill(20)
	b.shows("#verdict .warn", "payments is ", "behind", "Stale: paid, pay_ts.")
	b.shows("#flow .groups .warn", "pay_ts")
	b.look("lagging")

	delay.Store(0)
	k.state += "-2"
	other := k.serve(args...)
	k.produce(time.Now(), markup, `{"id":3,"ts":"明天"}`, strings.Repeat("long", 500))
	b.shows("#verdict", "3 dead letters")
	b.shows("#instances", "(this one)", fmt.Sprint(":", other.Process.Pid))
	b.shows("#letters", markup, "topic orders, partition 0")
	b.look("letters")
	if b.evaluate("document.querySelectorAll('main img').length + document.title") != "0default.wide · merger" {
		t.Error("a record's markup has become part of the page")
	}

	k.must(other.signal(os.Interrupt))
	cluster.Close()
	b.shows("#verdict .bad", "orders is unreachable")
	_ = s.signal(os.Kill)
	b.shows("#verdict", "The job does not answer")
}
