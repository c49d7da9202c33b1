package storage

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

const partBytes = 8 << 20

// upload is an object in the making. A small one is sent whole at the end. The parts of a large one are sent in
// parallel, while it is still being written.
type upload struct {
	ctx        context.Context
	cancel     context.CancelFunc
	bucket     *bucket
	name       string
	key        *string
	copy       spool
	size, sent int64
	finished   bool

	// id is nil until the first part is sent.
	id      *string
	parts   []*types.CompletedPart
	sending errgroup.Group
}

func (b *bucket) Create(ctx context.Context, name string) (Writer, error) {
	u := &upload{bucket: b, name: name, key: new(b.key(name))}
	u.ctx, u.cancel = context.WithCancel(ctx)
	u.sending.SetLimit(requestsAtOnce)
	return u, nil
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.copy.WriteAt(p, u.size)
	for u.size += int64(n); err == nil && u.size-u.sent > partBytes; {
		err = u.sendPart()
	}
	return n, u.bucket.explain("write", u.name, err)
}

func (u *upload) sendPart() error {
	b := u.bucket
	if u.id == nil {
		started, err := send(u.ctx, b, b.client.CreateMultipartUpload, &s3.CreateMultipartUploadInput{
			Bucket: &b.name, Key: u.key,
			ServerSideEncryption: b.encryption, SSEKMSKeyId: b.encryptionKey, ChecksumAlgorithm: b.checksum,
		}, nil)
		if err != nil {
			return err
		}
		u.id = started.UploadId
	}
	part := &types.CompletedPart{PartNumber: new(int32(len(u.parts) + 1))}
	body := io.NewSectionReader(&u.copy, u.sent, min(partBytes, u.size-u.sent))
	u.parts = append(u.parts, part)
	u.sent += body.Size()
	u.sending.Go(func() error {
		reply, err := send(u.ctx, b, b.client.UploadPart, &s3.UploadPartInput{
			Bucket: &b.name, Key: u.key, UploadId: u.id, PartNumber: part.PartNumber, Body: body, ChecksumAlgorithm: b.checksum,
		}, body)
		if err == nil {
			part.ETag = reply.ETag
			part.ChecksumCRC32 = reply.ChecksumCRC32
			part.ChecksumCRC32C = reply.ChecksumCRC32C
			part.ChecksumSHA1 = reply.ChecksumSHA1
			part.ChecksumSHA256 = reply.ChecksumSHA256
		}
		return err
	})
	return nil
}

func (u *upload) Finish() (err error) {
	if u.id == nil {
		err = u.bucket.put(u.ctx, *u.key, io.NewSectionReader(&u.copy, 0, u.size), nil)
	} else {
		err = u.complete()
	}
	if err != nil {
		return u.bucket.explain("write", u.name, err)
	}
	u.finished = true
	u.cancel()
	return u.copy.Close()
}

func (u *upload) complete() error {
	if err := errors.Join(u.sendPart(), u.sending.Wait()); err != nil {
		return err
	}
	b := u.bucket
	all := &types.CompletedMultipartUpload{}
	for _, part := range u.parts {
		all.Parts = append(all.Parts, *part)
	}
	_, err := send(u.ctx, b, b.client.CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &b.name, Key: u.key, UploadId: u.id, MultipartUpload: all,
	}, nil)
	if err == nil {
		return nil
	}
	// If only the reply was lost, the retry finds the upload gone. Nobody else writes this name.
	head, headErr := send(u.ctx, b, b.client.HeadObject, &s3.HeadObjectInput{Bucket: &b.name, Key: u.key}, nil)
	if headErr == nil && aws.ToInt64(head.ContentLength) == u.size {
		return nil
	}
	return err
}

func (u *upload) Abort() {
	if u.finished {
		return
	}
	u.cancel()
	_ = u.sending.Wait()
	_ = u.copy.Close()
	if u.id != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), 5*time.Second)
		defer cancel()
		// What a failure leaves is for the bucket's lifecycle rule, as after a crash.
		input := &s3.AbortMultipartUploadInput{Bucket: &u.bucket.name, Key: u.key, UploadId: u.id}
		_, _ = send(ctx, u.bucket, u.bucket.client.AbortMultipartUpload, input, nil)
	}
}
