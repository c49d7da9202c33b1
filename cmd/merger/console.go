package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"merger/internal/command/output"
	"merger/internal/runtime"
	"merger/sink/keyless"
)

const clearLine = "\r\x1b[K"

// console is standard error. On a terminal it keeps a progress line below the logs.
type console struct {
	out            io.Writer
	json, terminal bool

	mu       sync.Mutex
	progress string
}

func newConsole(out io.Writer, json bool) *console {
	return &console{out: out, json: json, terminal: !json && output.IsTerminal(out) && os.Getenv("TERM") != "dumb"}
}

func (c *console) logger(level zapcore.Level) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if !c.json {
		format.EncodeLevel = zapcore.CapitalLevelEncoder
		format.ConsoleSeparator = " "
		format.EncodeDuration = func(d time.Duration, e zapcore.PrimitiveArrayEncoder) {
			e.AppendString(d.Round(time.Millisecond).String())
		}
		encoder = zapcore.NewConsoleEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(c), level))
}

func (c *console) Write(entry []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := string(entry)
	if !c.json {
		text = output.Printable(text)
	}
	if c.progress != "" {
		text = clearLine + text + c.progress
	}
	_, err := io.WriteString(c.out, text)
	return len(entry), err
}

func (c *console) show(progress string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress = progress
	_, _ = io.WriteString(c.out, clearLine+progress)
}

// watch shows a job's progress until stop is called.
func (c *console) watch(job *runtime.Job) (stop func()) {
	var m meter
	return c.showEachSecond(func() string { return m.line(job.Status()) })
}

func (c *console) watchStatement(m *keyless.Meter) (stop func()) {
	return c.showEachSecond(func() string { return statementLine(m.Read()) })
}

func statementLine(phase string, done, total int64) string {
	if total == 0 {
		return fmt.Sprintf("%s: %s rows", phase, humanize.Comma(done))
	}
	return fmt.Sprintf("%s: %s of %s rows, %d%%", phase, humanize.Comma(min(done, total)), humanize.Comma(total), min(100, 100*done/total))
}

func (c *console) showEachSecond(line func() string) (stop func()) {
	if !c.terminal {
		return func() {}
	}
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		defer c.show("")
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-done:
				return
			case <-ticks:
				c.show(line())
			}
		}
	})
	return func() {
		close(done)
		watching.Wait()
	}
}

// meter turns a reading each second into a line. It averages, since reading pauses while the buffer is full.
type meter struct{ history []reading }

type reading struct{ records, lag int64 }

func (m *meter) line(records, lag int64) string {
	const windowSeconds = 10
	if m.history == nil {
		m.history = []reading{{0, lag + records}}
	}
	oldest := m.history[0]
	seconds := int64(len(m.history))
	m.history = append(m.history[max(0, len(m.history)+1-windowSeconds):], reading{records, lag})
	outlook := "caught up"
	if gained := oldest.lag - lag; lag > 0 && gained > 0 {
		outlook = (time.Duration(max(1, lag*seconds/gained)) * time.Second).String() + " left"
	} else if lag > 0 {
		outlook = "not gaining"
	}
	return fmt.Sprintf("%s records, %s/s, lag %s, %s",
		humanize.Comma(records), humanize.Comma((records-oldest.records)/seconds), humanize.Comma(lag), outlook)
}
