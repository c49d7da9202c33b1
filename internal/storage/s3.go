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
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"merger/internal/base/option"
)

const (
	// requestsAtOnce limits the parallel requests of one upload, or of one DeleteAll.
	requestsAtOnce = 4
	// keyBytesMax is S3's limit on the length of an object's key.
	keyBytesMax = 1024
)

// s3Store is a Store under a key prefix in an S3 bucket.
type s3Store struct {
	s3Options
	client *s3.Client
	// scheme is "s3" or "s3a", as the user wrote it.
	scheme string
	bucket string
	prefix string

	// hasConditionalWrites is set once checkConditionalWrites has succeeded.
	hasConditionalWrites atomic.Bool
	// foundRegion is the bucket's region, once S3 has answered that the configured region is wrong.
	foundRegion atomic.Pointer[string]
	// lastCredentials holds the credentials that signed the latest request. They are kept so that redact can remove
	// them from error messages.
	lastCredentials atomic.Pointer[aws.Credentials]
	// lastWarning is when an outage was last logged.
	lastWarning atomic.Pointer[time.Time]
}

func isS3Scheme(scheme string) bool { return scheme == "s3" || scheme == "s3a" }

// openS3 returns the store at a location of the form "bucket/prefix".
func openS3(scheme, location string, r *option.Reader) (Store, error) {
	bucket, prefix, _ := strings.Cut(location, "/")
	if bucket == "" || strings.ContainsAny(location, "@:?") {
		return nil, errors.New("an S3 location is s3://bucket/prefix, with no login, port or query")
	}
	s := &s3Store{s3Options: readS3Options(r, bucket), scheme: scheme, bucket: bucket, prefix: prefix}
	return s, s.connect()
}

// key returns the S3 key of a file.
func (s *s3Store) key(name string) string { return path.Join("/", s.prefix, name)[1:] }

// folderKey returns the prefix that the keys of all files in a folder have.
func (s *s3Store) folderKey(folder string) string { return strings.TrimPrefix(s.key(folder)+"/", "/") }

func (s *s3Store) Location(name string) string { return "s3://" + path.Join(s.bucket, s.key(name)) }

func (s *s3Store) url(name string) string {
	return s.scheme + strings.TrimPrefix(s.Location(name), "s3")
}

func (s *s3Store) parallelism() (reads, writes int) { return 16, 16 }

func (s *s3Store) checkName(name string) error {
	// S3 lists keys in XML, which cannot hold these two characters.
	if !utf8.ValidString(name) || strings.ContainsAny(name, "\uFFFE\uFFFF") {
		return errors.New("its name would not be UTF-8 text that S3 can list")
	}
	return nil
}

func (s *s3Store) checkPathLength(name string) error {
	if length := len(s.key(name)); length > keyBytesMax {
		return fmt.Errorf("its files' keys would have up to %d bytes, and S3 allows %d", length, keyBytesMax)
	}
	return nil
}

func (s *s3Store) locate(location string) (store Store, name string) {
	scheme, rest, _ := strings.Cut(location, "://")
	key, isInBucket := strings.CutPrefix(rest, s.bucket+"/")
	if !isInBucket || !isS3Scheme(scheme) {
		return nil, ""
	}
	// File names are relative to the store's prefix, so the name starts with enough "../" to reach the bucket's root.
	prefixDepth := strings.Count(s.folderKey("."), "/")
	return s, strings.Repeat("../", prefixDepth) + key
}

func (s *s3Store) put(ctx context.Context, key string, body io.ReadSeeker, ifNoneMatch *string) error {
	_, err := send(ctx, s, s.client.PutObject, &s3.PutObjectInput{
		Bucket: &s.bucket, Key: &key, Body: body, IfNoneMatch: ifNoneMatch,
		ServerSideEncryption: s.encryption, SSEKMSKeyId: s.encryptionKey, ChecksumAlgorithm: s.checksum,
	}, body)
	return err
}

// createIfAbsent writes an object with the header "If-None-Match: *", which makes S3 refuse to overwrite.
func (s *s3Store) createIfAbsent(ctx context.Context, name string, data []byte) error {
	err := s.put(ctx, s.key(name), bytes.NewReader(data), new("*"))
	return s.explain("write", name, err)
}

func (s *s3Store) Publish(ctx context.Context, name string, data []byte) error {
	if !s.hasConditionalWrites.Load() {
		if err := s.checkConditionalWrites(ctx, temporaryName(name)); err != nil {
			return err
		}
		s.hasConditionalWrites.Store(true)
	}
	return s.createIfAbsent(ctx, name, data)
}

// checkConditionalWrites creates a test object twice, and fails unless the store refuses to overwrite it. Some
// S3-compatible stores silently ignore If-None-Match, and since a commit is the creation of a file, two writers could
// then both believe that they have committed.
func (s *s3Store) checkConditionalWrites(ctx context.Context, name string) error {
	for range 2 {
		err := s.createIfAbsent(ctx, name, []byte("probe"))
		if errors.Is(err, fs.ErrExist) {
			return s.Delete(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	if err := s.Delete(ctx, name); err != nil {
		return err
	}
	return fmt.Errorf("the store of %s lets two writers create the same object, so a commit could be lost; "+
		"use one that has conditional writes (If-None-Match)", s.Location("."))
}

func (s *s3Store) Replace(ctx context.Context, name string, data []byte) error {
	err := s.put(ctx, s.key(name), bytes.NewReader(data), nil)
	return s.explain("write", name, err)
}

// MakeFolder writes an empty object whose key ends in a slash, which is how Hadoop represents a folder.
func (s *s3Store) MakeFolder(ctx context.Context, folder string) error {
	err := s.put(ctx, s.folderKey(folder), bytes.NewReader(nil), nil)
	return s.explain("create", folder, err)
}

// list calls visit with each object in or below a folder. Names are relative to that folder. With the delimiter "/",
// each subfolder is visited as one entry, and the objects inside it are not visited.
func (s *s3Store) list(ctx context.Context, folder string, delimiter *string, visit func(Entry)) error {
	prefix := s.folderKey(folder)
	input := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &prefix, Delimiter: delimiter}
	for {
		page, err := send(ctx, s, s.client.ListObjectsV2, input, nil)
		if err != nil {
			return s.explain("list", folder, err)
		}
		if err := checkPage(page, input.ContinuationToken); err != nil {
			return s.explain("list", folder, err)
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

// checkPage refuses a reply that is not a page of a listing, or that says more pages follow but not how to get them.
// The SDK would report the first as an empty listing, and the second would end the listing early or never.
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

func (s *s3Store) List(ctx context.Context, folder string) (names []string, err error) {
	err = s.list(ctx, folder, new("/"), func(object Entry) {
		if name := strings.TrimSuffix(object.Name, "/"); name != "" {
			names = append(names, name)
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (s *s3Store) Walk(ctx context.Context, folder string, visit func(Entry)) error {
	return s.list(ctx, folder, nil, func(object Entry) {
		if object.Name != "" && !strings.HasSuffix(object.Name, "/") {
			object.Name = path.Join(folder, object.Name)
			visit(object)
		}
	})
}

func (s *s3Store) delete(ctx context.Context, key string) error {
	_, err := send(ctx, s, s.client.DeleteObject, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: &key}, nil)
	if errorCode(err) == "NoSuchKey" {
		return nil
	}
	return err
}

func (s *s3Store) Delete(ctx context.Context, name string) error {
	err := s.delete(ctx, s.key(name))
	return s.explain("delete", name, err)
}

func (s *s3Store) DeleteAll(ctx context.Context, folder string) error {
	var deleting errgroup.Group
	deleting.SetLimit(requestsAtOnce)
	prefix := s.folderKey(folder)
	listErr := s.list(ctx, folder, nil, func(object Entry) {
		deleting.Go(func() error {
			err := s.delete(ctx, prefix+object.Name)
			return s.explain("delete", path.Join(folder, object.Name), err)
		})
	})
	deleteErr := deleting.Wait()
	if err := errors.Join(listErr, deleteErr); err != nil || prefix == "" {
		return err
	}
	// Some stores leave the folder's own object, as MakeFolder writes it, out of the listing.
	err := s.delete(ctx, prefix)
	return s.explain("delete", folder, err)
}
