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

// upload is an S3 object that is being written. A small object is sent in one request, by Finish. An object larger than
// partBytes becomes a multipart upload, whose parts are sent in parallel while the caller is still writing.
type upload struct {
	ctx    context.Context
	cancel context.CancelFunc
	store  *s3Store
	name   string
	key    *string
	spool  spool
	// size is how many bytes the caller has written.
	size int64
	// sent is how many of those bytes belong to parts that are being sent or have been sent.
	sent     int64
	finished bool

	// id identifies the multipart upload. It is nil until the first part is sent.
	id      *string
	parts   []*types.CompletedPart
	sending errgroup.Group
}

func (s *s3Store) Create(ctx context.Context, name string) (Writer, error) {
	u := &upload{store: s, name: name, key: new(s.key(name))}
	u.ctx, u.cancel = context.WithCancel(ctx)
	u.sending.SetLimit(requestsAtOnce)
	return u, nil
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.spool.WriteAt(p, u.size)
	u.size += int64(n)
	if err != nil {
		return n, u.store.explain("write", u.name, err)
	}
	for u.size-u.sent > partBytes {
		if err := u.sendPart(); err != nil {
			return n, u.store.explain("write", u.name, err)
		}
	}
	return n, nil
}

// sendPart starts sending the next part in the background.
func (u *upload) sendPart() error {
	s := u.store
	if u.id == nil {
		started, err := send(u.ctx, s, s.client.CreateMultipartUpload, &s3.CreateMultipartUploadInput{
			Bucket: &s.bucket, Key: u.key,
			ServerSideEncryption: s.encryption, SSEKMSKeyId: s.encryptionKey, ChecksumAlgorithm: s.checksum,
		}, nil)
		if err != nil {
			return err
		}
		u.id = started.UploadId
	}
	part := &types.CompletedPart{PartNumber: new(int32(len(u.parts) + 1))}
	body := io.NewSectionReader(&u.spool, u.sent, min(partBytes, u.size-u.sent))
	u.parts = append(u.parts, part)
	u.sent += body.Size()
	u.sending.Go(func() error {
		reply, err := send(u.ctx, s, s.client.UploadPart, &s3.UploadPartInput{
			Bucket: &s.bucket, Key: u.key, UploadId: u.id,
			PartNumber: part.PartNumber, Body: body, ChecksumAlgorithm: s.checksum,
		}, body)
		if err != nil {
			return err
		}
		part.ETag = reply.ETag
		part.ChecksumCRC32 = reply.ChecksumCRC32
		part.ChecksumCRC32C = reply.ChecksumCRC32C
		part.ChecksumSHA1 = reply.ChecksumSHA1
		part.ChecksumSHA256 = reply.ChecksumSHA256
		return nil
	})
	return nil
}

func (u *upload) Finish() (err error) {
	if u.id == nil {
		err = u.store.put(u.ctx, *u.key, io.NewSectionReader(&u.spool, 0, u.size), nil)
	} else {
		err = u.complete()
	}
	if err != nil {
		return u.store.explain("write", u.name, err)
	}
	u.finished = true
	u.cancel()
	return u.spool.Close()
}

// complete sends the last part of a multipart upload, waits for all parts, and has S3 join them.
func (u *upload) complete() error {
	lastPartErr := u.sendPart()
	partsErr := u.sending.Wait()
	if err := errors.Join(lastPartErr, partsErr); err != nil {
		return err
	}
	s := u.store
	all := &types.CompletedMultipartUpload{}
	for _, part := range u.parts {
		all.Parts = append(all.Parts, *part)
	}
	_, err := send(u.ctx, s, s.client.CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &s.bucket, Key: u.key, UploadId: u.id, MultipartUpload: all,
	}, nil)
	if err == nil {
		return nil
	}
	// If S3 completed the upload but its reply was lost, the SDK's retry fails because the upload no longer exists.
	// No other writer uses this name, so an object of the right size proves success.
	head, headErr := send(u.ctx, s, s.client.HeadObject, &s3.HeadObjectInput{Bucket: &s.bucket, Key: u.key}, nil)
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
	_ = u.spool.Close()
	if u.id != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), 5*time.Second)
		defer cancel()
		// If this request fails, the parts remain in S3, as they would after a crash. A lifecycle rule on the bucket
		// can remove them.
		input := &s3.AbortMultipartUploadInput{Bucket: &u.store.bucket, Key: u.key, UploadId: u.id}
		_, _ = send(ctx, u.store, u.store.client.AbortMultipartUpload, input, nil)
	}
}
