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

// clearLine is the ANSI sequence that moves the cursor to the start of the line, and erases the line.
const clearLine = "\r\x1b[K"

// console writes logs to standard error. On a terminal, it also keeps a progress line below the logs. It is safe for
// concurrent use.
type console struct {
	out    io.Writer
	isJSON bool
	// showsProgress is set if out is a terminal that can redraw a line, and the logs are text.
	showsProgress bool

	mu sync.Mutex
	// progress is the progress line that is on the screen, or "".
	progress string
}

func newConsole(out io.Writer, isJSON bool) *console {
	canRedraw := output.IsTerminal(out) && os.Getenv("TERM") != "dumb"
	return &console{out: out, isJSON: isJSON, showsProgress: canRedraw && !isJSON}
}

func (c *console) logger(level zapcore.Level) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if !c.isJSON {
		format.EncodeLevel = zapcore.CapitalLevelEncoder
		format.ConsoleSeparator = " "
		format.EncodeDuration = func(d time.Duration, e zapcore.PrimitiveArrayEncoder) {
			e.AppendString(d.Round(time.Millisecond).String())
		}
		encoder = zapcore.NewConsoleEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(c), level))
}

// Write prints one log entry above the progress line. Text from a source record can end up in a log entry, so control
// characters are made harmless first. JSON has escaped them already.
func (c *console) Write(entry []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := string(entry)
	if !c.isJSON {
		text = output.Printable(text)
	}
	if c.progress != "" {
		text = clearLine + text + c.progress
	}
	_, err := io.WriteString(c.out, text)
	return len(entry), err
}

// show replaces the progress line.
func (c *console) show(progress string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress = progress
	_, _ = io.WriteString(c.out, clearLine+progress)
}

// watch shows a job's progress until stop is called.
func (c *console) watch(job *runtime.Job) (stop func()) {
	var m progressMeter
	return c.showEachSecond(func() string { return m.line(job.Status()) })
}

// watchStatement shows a statement's progress until stop is called.
func (c *console) watchStatement(m *keyless.Meter) (stop func()) {
	return c.showEachSecond(func() string { return statementLine(m.Read()) })
}

// statementLine formats a statement's progress. The phase names the part of the work that is under way. A statement
// that reports no phase gets no progress line.
func statementLine(phase string, done, total int64) string {
	if phase == "" {
		return ""
	}
	if total == 0 {
		return fmt.Sprintf("%s: %s rows", phase, humanize.Comma(done))
	}
	done = min(done, total)
	return fmt.Sprintf("%s: %s of %s rows, %d%%", phase, humanize.Comma(done), humanize.Comma(total), 100*done/total)
}

// showEachSecond shows the result of line as the progress line, once a second, until stop is called.
func (c *console) showEachSecond(line func() string) (stop func()) {
	if !c.showsProgress {
		return func() {}
	}
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		defer c.show("")
		ticks := time.Tick(time.Second)
		for {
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

// averagedSeconds is the period over which a progress line averages a job's speed. The speed of a single second would
// jump around, because reading pauses whenever the buffer of rows that wait for a commit is full.
const averagedSeconds = 10

// progressMeter builds a job's progress line from one sample per second.
type progressMeter struct {
	// samples holds the latest samples, oldest first.
	samples []progressSample
}

type progressSample struct {
	// records is how many records the job has read since it started.
	records int64
	// lag is how many records the job has yet to read.
	lag int64
}

// line adds a sample, and returns the new progress line.
func (m *progressMeter) line(records, lag int64) string {
	if m.samples == nil {
		// When the job started, it had read nothing, and its lag included the records that it has read since.
		m.samples = []progressSample{{records: 0, lag: lag + records}}
	}
	oldest := m.samples[0]
	seconds := int64(len(m.samples))
	m.samples = append(m.samples, progressSample{records, lag})
	if len(m.samples) > averagedSeconds {
		m.samples = m.samples[1:]
	}
	var outlook string
	switch lagReduction := oldest.lag - lag; {
	case lag <= 0:
		outlook = "caught up"
	case lagReduction <= 0:
		outlook = "not gaining"
	default:
		remaining := time.Duration(max(1, lag*seconds/lagReduction)) * time.Second
		outlook = remaining.String() + " left"
	}
	perSecond := (records - oldest.records) / seconds
	return fmt.Sprintf("%s records, %s/s, lag %s, %s",
		humanize.Comma(records), humanize.Comma(perSecond), humanize.Comma(lag), outlook)
}
