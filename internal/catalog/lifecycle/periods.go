package lifecycle

import (
	"math"
	"time"

	"merger/internal/base/option"
	"merger/internal/value"
)

// Periods gives a table a tag for each period, named after the period's start. It keeps the table as it is at the end.
type Periods struct {
	length, delay time.Duration
	layout        string
	zone          *time.Location
	completes     bool
	retainedMax   int
}

func parsePeriods(r *option.Reader) *Periods {
	const modeKey = "tag.automatic-creation"
	switch mode := r.Enum(modeKey, "none", "process-time", "watermark", "batch"); mode {
	case "none":
		return nil
	case "watermark", "batch":
		r.Fail(modeKey, "use process-time, or CALL sys.create_tag", "is %s, which is not supported", mode)
	}
	p := &Periods{
		delay: r.Duration("tag.creation-delay", 0), zone: parseZone(r), completes: r.Bool("tag.automatic-completion"),
		retainedMax: int(r.Int("tag.num-retained-max", math.MaxInt32, 1, math.MaxInt32)),
	}
	day := "2006-01-02"
	hour := " 15"
	switch r.Enum("tag.period-formatter", "with_dashes", "without_dashes", "without_dashes_and_spaces") {
	case "without_dashes":
		day = "20060102"
	case "without_dashes_and_spaces":
		day = "20060102"
		hour = "15"
	}
	switch period := r.Enum("tag.creation-period", "daily", "hourly", "two-hours"); {
	case r.Has("tag.creation-period-duration"):
		p.length = r.Duration("tag.creation-period-duration", time.Minute)
		p.layout = "200601021504"
		if p.length == 0 || p.length%time.Minute != 0 {
			r.Fail("tag.creation-period-duration", "give whole minutes, such as 10 min", "is shorter than its tags' names can tell")
		}
	case period == "daily":
		p.length = 24 * time.Hour
		p.layout = day
	case period == "hourly":
		p.length = time.Hour
		p.layout = day + hour
	default:
		p.length = 2 * time.Hour
		p.layout = "2006-01-02 15"
	}
	if p.delay >= p.length {
		r.Fail("tag.creation-delay", "shorten it", "must be shorter than the period")
	}
	return p
}

// Last returns the start, on the wall clock, of the latest period whose tag is due at a time.
func (p *Periods) Last(now time.Time) time.Time {
	wall := value.FromTime(now.Add(-p.delay)).WallClock(p.zone).N
	length := p.length.Milliseconds()
	return time.UnixMilli((wall/length - 1) * length).UTC()
}

// Owns reports whether a tag's name is that of a period.
func (p *Periods) Owns(name string) bool {
	start, err := time.Parse(p.layout, name)
	return err == nil && start.Format(p.layout) == name
}

// Plan returns the tags to create and then to delete, given the names of the periods that have one, in order.
func (p *Periods) Plan(tagged []string, now time.Time) (create, remove []string) {
	last := p.Last(now)
	next := last
	if len(tagged) > 0 {
		newest, _ := time.Parse(p.layout, tagged[len(tagged)-1]) // It is owned.
		if p.completes || !newest.Before(last) {
			next = newest.Add(p.length)
		}
	}
	for ; !next.After(last); next = next.Add(p.length) {
		create = append(create, next.Format(p.layout))
	}
	create = create[max(0, len(create)-p.retainedMax):]
	return create, tagged[:max(0, len(tagged)+len(create)-p.retainedMax)]
}
