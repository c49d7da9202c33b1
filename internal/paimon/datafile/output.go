package datafile

import (
	"io"
	"slices"
)

// outputBufferBytes is how many bytes a countingWriter collects before it writes them.
const outputBufferBytes = 256 << 10

// countingWriter buffers a file's bytes and counts them. Unlike the buffer of a bufio.Writer, its buffer grows only as
// needed, so a small file allocates little.
type countingWriter struct {
	out     io.Writer
	buffer  []byte
	written int64
	// err is the first error of out. After an error, nothing more is written.
	err error
}

func (c *countingWriter) write(p []byte) {
	c.written += int64(len(p))
	if len(c.buffer)+len(p) > outputBufferBytes {
		_ = c.flush() // The error stays in c.err.
	}
	switch {
	case c.err != nil:
	case len(p) >= outputBufferBytes:
		_, c.err = c.out.Write(p)
	default:
		if c.written > outputBufferBytes/8 {
			// The file is not small. Growing to the full size in one step saves copying the buffer again and again.
			c.buffer = slices.Grow(c.buffer, outputBufferBytes-len(c.buffer))
		}
		c.buffer = append(c.buffer, p...)
	}
}

// flush writes the buffered bytes, and returns the first error so far.
func (c *countingWriter) flush() error {
	if c.err == nil && len(c.buffer) > 0 {
		_, c.err = c.out.Write(c.buffer)
	}
	c.buffer = c.buffer[:0]
	return c.err
}
