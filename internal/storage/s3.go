package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"merger/internal/base/option"
)

// requestsAtOnce bounds the parallel requests of one upload or removal.
const requestsAtOnce = 4

// bucket is a prefix in an S3 bucket.
type bucket struct {
	s3Options
	client *s3.Client
	// scheme is s3 or s3a, as the user has written it.
	scheme       string
	name, prefix string

	probed atomic.Bool
	// foundRegion is the region that the store has named, if that is not the client's.
	foundRegion atomic.Pointer[string]
	// signedWith holds the keys of the latest request.
	signedWith atomic.Pointer[aws.Credentials]
	// warned is the time of the last warning of an outage.
	warned atomic.Pointer[time.Time]
}

func openBucket(scheme, location string, r *option.Reader) (Store, error) {
	name, prefix, _ := strings.Cut(location, "/")
	if name == "" || strings.ContainsAny(location, "@:?") {
		return nil, errors.New("an S3 location is s3://bucket/prefix, with no login, port or query")
	}
	b := &bucket{s3Options: readS3Options(r, name), scheme: scheme, name: name, prefix: prefix}
	return b, b.connect()
}

func (b *bucket) key(name string) string { return path.Join("/", b.prefix, name)[1:] }

// folderKey returns the prefix of the objects in a folder.
func (b *bucket) folderKey(folder string) string { return strings.TrimPrefix(b.key(folder)+"/", "/") }

func (b *bucket) Location(name string) string { return "s3://" + path.Join(b.name, b.key(name)) }

func (b *bucket) put(ctx context.Context, key string, body io.ReadSeeker, ifNoneMatch *string) error {
	_, err := send(ctx, b, b.client.PutObject, &s3.PutObjectInput{
		Bucket: &b.name, Key: &key, Body: body, IfNoneMatch: ifNoneMatch,
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.encryptionKey, ChecksumAlgorithm: b.checksum,
	}, body)
	return err
}

func (b *bucket) create(ctx context.Context, name string, data []byte) error {
	return b.explain("write", name, b.put(ctx, b.key(name), bytes.NewReader(data), new("*")))
}

func (b *bucket) Publish(ctx context.Context, name string, data []byte) error {
	if !b.probed.Load() {
		if err := b.probe(ctx, temporaryName(name)); err != nil {
			return err
		}
		b.probed.Store(true)
	}
	return b.create(ctx, name, data)
}

// probe creates one object twice. Some stores pass over the condition without a word.
func (b *bucket) probe(ctx context.Context, name string) error {
	var err error
	for range 2 {
		if err = b.create(ctx, name, []byte("probe")); err != nil {
			break
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if deleteErr := b.Delete(ctx, name); deleteErr != nil || err != nil {
		return deleteErr
	}
	return fmt.Errorf("the store of %s lets two writers create the same object, so a commit could be lost; "+
		"use one that has conditional writes (If-None-Match)", b.Location("."))
}

func (b *bucket) Replace(ctx context.Context, name string, data []byte) error {
	return b.explain("write", name, b.put(ctx, b.key(name), bytes.NewReader(data), nil))
}

// MakeFolder writes the marker that Hadoop takes for a folder.
func (b *bucket) MakeFolder(ctx context.Context, folder string) error {
	return b.explain("create", folder, b.put(ctx, b.folderKey(folder), bytes.NewReader(nil), nil))
}

// list calls visit with each object under a folder, named by the rest of its key. With a delimiter, a subfolder stands
// for all that it holds.
func (b *bucket) list(ctx context.Context, folder string, delimiter *string, visit func(Entry)) error {
	prefix := b.folderKey(folder)
	input := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix, Delimiter: delimiter}
	for {
		page, err := send(ctx, b, b.client.ListObjectsV2, input, nil)
		if err == nil {
			err = checkPage(page, input.ContinuationToken)
		}
		if err != nil {
			return b.explain("list", folder, err)
		}
		for _, subfolder := range page.CommonPrefixes {
			page.Contents = append(page.Contents, types.Object{Key: subfolder.Prefix})
		}
		for _, object := range page.Contents {
			rest := strings.TrimPrefix(aws.ToString(object.Key), prefix)
			visit(Entry{rest, aws.ToInt64(object.Size), aws.ToTime(object.LastModified)})
		}
		if !aws.ToBool(page.IsTruncated) {
			return nil
		}
		input.ContinuationToken = page.NextContinuationToken
	}
}

// checkPage refuses the replies that the SDK would take for an empty or a complete listing, though they are neither.
func checkPage(page *s3.ListObjectsV2Output, token *string) error {
	next := aws.ToString(page.NextContinuationToken)
	switch {
	case page.IsTruncated == nil && page.Name == nil:
		return errors.New("the reply is no listing")
	case aws.ToBool(page.IsTruncated) && (next == "" || next == aws.ToString(token)):
		return errors.New("the listing breaks off, and does not say where it goes on")
	}
	return nil
}

func (b *bucket) List(ctx context.Context, folder string) (names []string, err error) {
	err = b.list(ctx, folder, new("/"), func(object Entry) {
		if name := strings.TrimSuffix(object.Name, "/"); name != "" {
			names = append(names, name)
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (b *bucket) Walk(ctx context.Context, folder string, visit func(Entry)) error {
	return b.list(ctx, folder, nil, func(object Entry) {
		if object.Name != "" && !strings.HasSuffix(object.Name, "/") {
			object.Name = path.Join(folder, object.Name)
			visit(object)
		}
	})
}

func (b *bucket) delete(ctx context.Context, key string) error {
	_, err := send(ctx, b, b.client.DeleteObject, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key}, nil)
	if errorCode(err) == "NoSuchKey" {
		return nil
	}
	return err
}

func (b *bucket) Delete(ctx context.Context, name string) error {
	return b.explain("delete", name, b.delete(ctx, b.key(name)))
}

func (b *bucket) DeleteAll(ctx context.Context, folder string) error {
	var deleting errgroup.Group
	deleting.SetLimit(requestsAtOnce)
	prefix := b.folderKey(folder)
	err := b.list(ctx, folder, nil, func(object Entry) {
		deleting.Go(func() error {
			return b.explain("delete", path.Join(folder, object.Name), b.delete(ctx, prefix+object.Name))
		})
	})
	if err := errors.Join(err, deleting.Wait()); err != nil || prefix == "" {
		return err
	}
	return b.explain("delete", folder, b.delete(ctx, prefix)) // Not every store lists a folder's own marker.
}
