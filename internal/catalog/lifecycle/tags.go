package lifecycle

import (
	"math"
	"time"

	"merger/internal/base/option"
	"merger/internal/value"
)

// AutomaticTags tags a table once per period, such as a day. A tag is a snapshot that is kept under a name. A tag is
// created when its period has ended, and is named after the period's start. So the tag 2024-03-01 shows the table as it
// was at the end of that day.
type AutomaticTags struct {
	// length is the length of a period.
	length time.Duration
	// delay is how long after a period's end its tag is created.
	delay time.Duration
	// layout formats a period's start as a tag's name, as in time.Time.Format.
	layout string
	zone   *time.Location
	// fillsGaps also creates tags for the periods that ended while no job was running.
	fillsGaps bool
	// retainedMax is how many automatic tags are kept.
	retainedMax int
}

// parseAutomaticTags returns nil if automatic tags are off. It records any error in the reader.
func parseAutomaticTags(r *option.Reader) *AutomaticTags {
	const modeKey = "tag.automatic-creation"
	switch mode := r.Enum(modeKey, "none", "process-time", "watermark", "batch"); mode {
	case "none":
		return nil
	case "watermark", "batch":
		r.Fail(modeKey, "use process-time, or CALL sys.create_tag", "is %s, which is not supported", mode)
	}
	p := &AutomaticTags{
		delay:       r.Duration("tag.creation-delay", 0),
		zone:        parseZone(r),
		fillsGaps:   r.Bool("tag.automatic-completion"),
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
			r.Fail("tag.creation-period-duration", "give whole minutes, such as 10 min",
				"is not one or more whole minutes, and a tag's name has no seconds")
		}
	case period == "daily":
		p.length = 24 * time.Hour
		p.layout = day
	case period == "hourly":
		p.length = time.Hour
		p.layout = day + hour
	default:
		// Paimon ignores 'tag.period-formatter' for periods of two hours.
		p.length = 2 * time.Hour
		p.layout = "2006-01-02 15"
	}
	if p.delay >= p.length {
		r.Fail("tag.creation-delay", "shorten it", "must be shorter than the period")
	}
	return p
}

// LastDue returns the start of the latest period whose tag is due. The result's location is UTC, but its date and clock
// are those of the table's zone.
func (p *AutomaticTags) LastDue(now time.Time) time.Time {
	wallMillis := value.FromTime(now.Add(-p.delay)).WallClock(p.zone).N
	length := p.length.Milliseconds()
	currentPeriod := wallMillis / length
	return time.UnixMilli((currentPeriod - 1) * length).UTC()
}

// IsAutomatic reports whether a tag's name has the form of an automatic tag's name.
func (p *AutomaticTags) IsAutomatic(name string) bool {
	start, err := time.Parse(p.layout, name)
	return err == nil && start.Format(p.layout) == name
}

// Plan returns the names of the tags to create, and of the tags to delete after that. The caller passes the names of
// the existing automatic tags, oldest first.
func (p *AutomaticTags) Plan(existing []string, now time.Time) (create, remove []string) {
	last := p.LastDue(now)
	first := last
	if len(existing) > 0 {
		newest, _ := time.Parse(p.layout, existing[len(existing)-1]) // The name of an automatic tag always parses.
		isUpToDate := !newest.Before(last)
		if p.fillsGaps || isUpToDate {
			first = newest.Add(p.length)
		}
	}
	for start := first; !start.After(last); start = start.Add(p.length) {
		create = append(create, start.Format(p.layout))
	}
	create = create[max(0, len(create)-p.retainedMax):]
	excess := max(0, len(existing)+len(create)-p.retainedMax)
	return create, existing[:excess]
}
