package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// blockBytes is how much of an object one request fetches. A Parquet reader reads each column in small steps. A request
// for each step would cost far more than fetching the unneeded bytes between the steps.
const blockBytes = 4 << 20

// object is an S3 object that is open for reading. Each block is fetched when it is first read, and is then kept.
type object struct {
	ctx   context.Context
	store *s3Store
	name  string
	size  int64

	mu sync.Mutex
	// fetched holds the numbers of the blocks that are in spool, the object's local copy.
	fetched map[int64]bool
	spool   spool
}

// Open fetches the first block. The reply tells the object's size, and most metadata files fit in one block.
func (s *s3Store) Open(ctx context.Context, name string) (File, error) {
	o := &object{ctx: ctx, store: s, name: name, fetched: map[int64]bool{}}
	if err := o.fetch(0); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

func (o *object) Size() int64 { return o.size }

func (o *object) Close() error { return o.spool.Close() }

func (o *object) ReadAt(p []byte, at int64) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	end := min(at+int64(len(p)), o.size)
	for block := at / blockBytes; block*blockBytes < end; block++ {
		if o.fetched[block] {
			continue
		}
		if err := o.fetch(block); err != nil {
			return 0, err
		}
	}
	return o.spool.ReadAt(p, at)
}

// fetch downloads one block. It retries if the reply's body is cut short, because the SDK's own retries end once the
// reply's headers have arrived.
func (o *object) fetch(block int64) error {
	for attempt := 1; ; attempt++ {
		reply, err := send(o.ctx, o.store, o.store.client.GetObject, &s3.GetObjectInput{
			Bucket: &o.store.bucket, Key: new(o.store.key(o.name)),
			Range: new(fmt.Sprintf("bytes=%d-%d", block*blockBytes, (block+1)*blockBytes-1)),
		}, nil)
		if block == 0 && errorCode(err) == "InvalidRange" {
			return nil // The object is empty.
		}
		if err != nil {
			return o.store.explain("read", o.name, err)
		}
		err = o.receive(block, reply)
		if err == nil {
			o.fetched[block] = true
			return nil
		}
		isSpoolError := errors.As(err, new(*fs.PathError))
		if isSpoolError || attempt >= o.store.attempts || o.ctx.Err() != nil {
			return o.store.explain("read", o.name, err)
		}
		wait, _ := backOff(attempt, err)
		time.Sleep(wait)
	}
}

// receive copies the body of a reply to the spool, and learns the object's size from the header Content-Range.
func (o *object) receive(block int64, reply *s3.GetObjectOutput) error {
	defer reply.Body.Close()
	_, total, ranged := strings.Cut(aws.ToString(reply.ContentRange), "/")
	start := block * blockBytes
	if !ranged {
		start = 0 // The store has sent the whole object.
	}
	n, err := io.Copy(io.NewOffsetWriter(&o.spool, start), reply.Body)
	o.size = n
	if err != nil || !ranged {
		return err
	}
	o.size, err = strconv.ParseInt(total, 10, 64)
	if err != nil {
		return err
	}
	if n != min(blockBytes, o.size-start) {
		return io.ErrUnexpectedEOF
	}
	return nil
}
