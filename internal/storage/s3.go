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

	"merger/internal/option"
)

// requestsAtOnce bounds the parallel requests of one upload or removal.
const requestsAtOnce = 4

// bucket is a prefix in an S3 bucket.
type bucket struct {
	s3Options
	client       *s3.Client
	name, prefix string
	probed       atomic.Bool
}

func openBucket(location string, r *option.Reader) (Store, error) {
	b := &bucket{s3Options: readS3Options(r)}
	if b.name, b.prefix, _ = strings.Cut(location, "/"); b.name == "" || strings.ContainsAny(location, "@:?") {
		return nil, errors.New("an S3 location is s3://bucket/prefix, with no login, port or query")
	}
	var err error
	b.client, err = b.newClient()
	return b, err
}

func (b *bucket) key(name string) string { return path.Join("/", b.prefix, name)[1:] }

// folderKey returns the prefix of the objects in a folder.
func (b *bucket) folderKey(folder string) string { return strings.TrimPrefix(b.key(folder)+"/", "/") }

func (b *bucket) Location(name string) string { return "s3://" + path.Join(b.name, b.key(name)) }

func (b *bucket) put(ctx context.Context, key string, body io.ReadSeeker, ifNoneMatch *string) error {
	_, err := b.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &b.name, Key: &key, Body: body, IfNoneMatch: ifNoneMatch, ServerSideEncryption: b.encryption, SSEKMSKeyId: b.encryptionKey,
	})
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

// list calls visit with the rest of each key under a folder. With a delimiter, a subfolder stands for all that it holds.
func (b *bucket) list(ctx context.Context, folder string, delimiter *string, visit func(rest string, modified time.Time)) error {
	prefix := b.folderKey(folder)
	input := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix, Delimiter: delimiter}
	for pages := s3.NewListObjectsV2Paginator(b.client, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return b.explain("list", folder, err)
		}
		for _, subfolder := range page.CommonPrefixes {
			page.Contents = append(page.Contents, types.Object{Key: subfolder.Prefix})
		}
		for _, object := range page.Contents {
			visit(strings.TrimPrefix(aws.ToString(object.Key), prefix), aws.ToTime(object.LastModified))
		}
	}
	return nil
}

func (b *bucket) List(ctx context.Context, folder string) (names []string, err error) {
	err = b.list(ctx, folder, new("/"), func(rest string, _ time.Time) {
		if name := strings.TrimSuffix(rest, "/"); name != "" {
			names = append(names, name)
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (b *bucket) Walk(ctx context.Context, folder string, visit func(name string, modified time.Time)) error {
	return b.list(ctx, folder, nil, func(rest string, modified time.Time) {
		if rest != "" && !strings.HasSuffix(rest, "/") {
			visit(path.Join(folder, rest), modified)
		}
	})
}

func (b *bucket) delete(ctx context.Context, key string) error {
	if _, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key}); errorCode(err) != "NoSuchKey" {
		return err
	}
	return nil
}

func (b *bucket) Delete(ctx context.Context, name string) error {
	return b.explain("delete", name, b.delete(ctx, b.key(name)))
}

func (b *bucket) DeleteAll(ctx context.Context, folder string) error {
	var deleting errgroup.Group
	deleting.SetLimit(requestsAtOnce)
	prefix := b.folderKey(folder)
	err := b.list(ctx, folder, nil, func(rest string, _ time.Time) {
		deleting.Go(func() error { return b.explain("delete", path.Join(folder, rest), b.delete(ctx, prefix+rest)) })
	})
	if err := errors.Join(err, deleting.Wait()); err != nil || prefix == "" {
		return err
	}
	return b.explain("delete", folder, b.delete(ctx, prefix)) // Not every store lists a folder's own marker.
}
