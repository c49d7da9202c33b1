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

// blockBytes is how much one request reads. Parquet reads each column in small steps, and a request for each would
// cost far more than the bytes between them.
const blockBytes = 4 << 20

// object is an open object. Its blocks are fetched when they are first read.
type object struct {
	ctx    context.Context
	bucket *bucket
	name   string
	size   int64

	mu      sync.Mutex
	fetched map[int64]bool
	copy    spool
}

// Open fetches the first block, which tells the size and is the whole of most metadata.
func (b *bucket) Open(ctx context.Context, name string) (File, error) {
	o := &object{ctx: ctx, bucket: b, name: name, fetched: map[int64]bool{}}
	if err := o.fetch(0); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

func (o *object) Size() int64 { return o.size }

func (o *object) Close() error { return o.copy.Close() }

func (o *object) ReadAt(p []byte, at int64) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for block := at / blockBytes; block*blockBytes < min(at+int64(len(p)), o.size); block++ {
		if !o.fetched[block] {
			if err := o.fetch(block); err != nil {
				return 0, err
			}
		}
	}
	return o.copy.ReadAt(p, at)
}

// fetch tries again if a reply breaks off. The client itself retries only until the headers have come.
func (o *object) fetch(block int64) error {
	for attempt := 1; ; attempt++ {
		reply, err := send(o.ctx, o.bucket, o.bucket.client.GetObject, &s3.GetObjectInput{
			Bucket: &o.bucket.name, Key: new(o.bucket.key(o.name)),
			Range: new(fmt.Sprintf("bytes=%d-%d", block*blockBytes, (block+1)*blockBytes-1)),
		}, nil)
		if block == 0 && errorCode(err) == "InvalidRange" {
			return nil // The object is empty.
		} else if err != nil {
			return o.bucket.explain("read", o.name, err)
		}
		err = o.receive(block, reply)
		if err == nil || attempt >= o.bucket.attempts || o.ctx.Err() != nil || errors.As(err, new(*fs.PathError)) {
			o.fetched[block] = err == nil
			return o.bucket.explain("read", o.name, err)
		}
		wait, _ := backOff(attempt, err)
		time.Sleep(wait)
	}
}

func (o *object) receive(block int64, reply *s3.GetObjectOutput) error {
	defer reply.Body.Close()
	_, total, ranged := strings.Cut(aws.ToString(reply.ContentRange), "/")
	start := block * blockBytes
	if !ranged {
		start = 0 // The store has sent the whole object.
	}
	n, err := io.Copy(io.NewOffsetWriter(&o.copy, start), reply.Body)
	o.size = n
	if err != nil || !ranged {
		return err
	}
	o.size, err = strconv.ParseInt(total, 10, 64)
	if err == nil && n != min(blockBytes, o.size-start) {
		err = io.ErrUnexpectedEOF
	}
	return err
}
