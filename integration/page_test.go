//go:build interop

package integration

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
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

// browser is a headless Chromium that has a job's status page open.
type browser struct {
	*served
	ctx context.Context
}

// browse opens a page. The test fails if the page throws an exception, logs an error, or loads anything from another
// server.
func (s *served) browse(address string) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WindowSize(1280, 900),
		chromedp.WSURLReadTimeout(3*time.Minute))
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

// evaluate runs a JavaScript expression in the page, and returns its value as a string.
func (b *browser) evaluate(script string) string {
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	b.must(err)
	return text
}

// shows waits until the visible elements that match a CSS selector contain each of the parts in their text.
func (b *browser) shows(selector string, parts ...string) {
	b.Helper()
	const visibleTexts = "[...document.querySelectorAll(%q)].filter(n => n.checkVisibility()).map(n => n.textContent)"
	for _, part := range parts {
		b.eventually(selector+" to show "+part, func() bool {
			return strings.Contains(b.evaluate(fmt.Sprintf(visibleTexts, selector)), part)
		})
	}
}

// checkLayouts checks that the page fits its window on a phone and on a desktop, and that it has a dark mode. With
// -screenshots, it saves a picture of each layout under the given name.
func (b *browser) checkLayouts(name string) {
	colours := map[string]bool{}
	for _, view := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 390}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		b.must(err)
		b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(view.width, 700), chromedp.Sleep(1200*time.Millisecond)))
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

// sendShopTraffic sends records to the topics of three_topics.sql until the test ends. Each topic's rate rises and
// falls, so that the page's charts have a shape. The payments' timestamps lag by paymentDelay, in nanoseconds.
func (k *kafkaLake) sendShopTraffic(paymentDelay *atomic.Int64) {
	streams := []struct{ topic, format string }{
		{"orders", `{"id":%d,"customer":"客户 %[1]d","status":"paid","ts":%d}`},
		{"payments", `{"order_id":%d,"amount":9.5,"ts":%d}`},
		{"scans", `{"order_id":%d,"city":"Oslo","ts":%d}`},
	}
	random := rand.New(rand.NewPCG(1, 2))
	sendTick := func(tick int) {
		for i, stream := range streams {
			timestamp := time.Now()
			if stream.topic == "payments" {
				timestamp = timestamp.Add(-time.Duration(paymentDelay.Load()))
			}
			meanCount := float64(60 - 20*i)
			wave := math.Sin(float64(tick)/40 + 2*float64(i))
			for range int(meanCount * (1 + 0.3*wave)) {
				id := random.IntN(5000)
				lateness := random.IntN(8) * random.IntN(8)
				value := fmt.Appendf(nil, stream.format, id, tick-lateness)
				k.client.Produce(k.Context(), &kgo.Record{Topic: stream.topic, Timestamp: timestamp, Value: value}, nil)
			}
		}
	}
	var sending sync.WaitGroup
	k.Cleanup(sending.Wait)
	sending.Go(func() {
		for tick := 0; k.Context().Err() == nil; tick++ {
			sendTick(tick)
			time.Sleep(100 * time.Millisecond)
		}
	})
}

// The status page must describe a job that is healthy, then lags, then has dead letters, then loses its broker, and at
// last is gone. Markup in a record must be shown as text.
func TestSlowPage(t *testing.T) {
	t.Parallel()
	cluster := startFakeKafka(t, kfake.SeedTopics(1, "orders", "payments", "scans"))
	k := &kafkaLake{lake: newLake(t), brokers: cluster.ListenAddrs()[0], topic: "orders"}
	k.client = k.connect()
	k.env = append(k.env, "BROKERS="+k.brokers, "MERGER_HTTP_TOKEN="+password)
	var paymentDelay atomic.Int64
	k.sendShopTraffic(&paymentDelay)
	job := k.write("job.sql", k.page("integration/testdata/three_topics.sql"))
	args := []string{
		job, "-D", "merger.on-error=dead-letter", "--group", "shop", "--group-timeout", "5m",
	}
	s := k.serve(args...)
	s.token = password
	b := s.browse(strings.Replace(s.url, "//", "//me:"+password+"@", 1))
	// For screenshots, the charts need some history. Meanwhile, a delay that is not zero keeps growing.
	letChartsFill := func(seconds int) {
		if *screenshots == "" {
			return
		}
		for range seconds {
			time.Sleep(time.Second)
			paymentDelay.Add(min(paymentDelay.Load(), int64(8*time.Second)))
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
	lookUpKey := func(key string) {
		k.must(chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS("#key input"), key+"\r")))
		b.evaluate("document.querySelector('#key input').select()")
	}
	lookUpKey("9007199254740993")
	b.shows("#row td", "id,9007199254740993,customer", "<img src=x", "{a:1}")
	lookUpKey("soon")
	b.shows("#row", "id is BIGINT")
	letChartsFill(56)
	lookUpKey("7")
	const shapes = "['#flow path', '#throughput polyline', '#freshness polyline']"
	if got := b.evaluate(shapes + ".map(s => document.querySelectorAll(s).length)"); got != "3,3,3" {
		t.Error("ribbons and lines: ", got)
	}
	b.shows("#checkpoints, #levels", "Snapshot", "Level")
	b.checkLayouts("healthy")

	paymentDelay.Store(int64(time.Minute))
	letChartsFill(20)
	b.shows("#verdict .warn", "payments is ", "behind", "Stale: paid, pay_ts.")
	b.shows("#flow .groups .warn", "pay_ts")
	b.checkLayouts("lagging")

	paymentDelay.Store(0)
	k.state += "-2"
	other := k.serve(args...)
	k.produce(time.Now(), markup, `{"id":3,"ts":"明天"}`, strings.Repeat("long", 500))
	b.shows("#verdict", "3 dead letters")
	b.shows("#instances", "(this one)", fmt.Sprint(":", other.Process.Pid))
	b.shows("#letters", markup, "topic orders, partition 0")
	b.checkLayouts("dead-letters")
	if b.evaluate("document.querySelectorAll('main img').length + document.title") != "0default.wide · merger" {
		t.Error("a record's markup has become part of the page")
	}

	k.must(other.signal(os.Interrupt))
	cluster.Close()
	b.shows("#verdict .bad", "orders is unreachable")
	_ = s.signal(os.Kill)
	b.shows("#verdict", "The job does not answer")
}
