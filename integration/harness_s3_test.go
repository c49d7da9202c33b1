package integration

import (
	"errors"
	"os"
	"path/filepath"

	"merger/internal/base/option"
	"merger/internal/storage"
)

const (
	bucketName = "lake"
	accessKey  = "AKIAMERGERTEST"
)

// s3Lake is a lake whose warehouse is a prefix in an S3 bucket. merger reaches the server through a proxy that can
// inject faults.
type s3Lake struct {
	*lake
	*proxy
	// store reaches the warehouse without the proxy.
	store storage.Store
}

// openS3 opens a location as merger does, with the tests' keys.
func openS3(endpoint, location string) (storage.Store, error) {
	r := option.NewReader(map[string]string{
		"s3.endpoint":   endpoint,
		"s3.access-key": accessKey,
		"s3.secret-key": password,
	})
	store, err := storage.Open(location, r)
	return store, errors.Join(err, r.Err())
}

// onS3 moves a lake's warehouse to a prefix on the given S3 server.
func onS3(l *lake, server, prefix string) *s3Lake {
	s := &s3Lake{lake: l, proxy: newProxy(l.T, server)}
	l.warehouse = "s3://" + bucketName + "/" + prefix
	l.env = append(l.env,
		"WAREHOUSE="+l.warehouse,
		"AWS_ENDPOINT_URL="+s.URL,
		"AWS_ACCESS_KEY_ID="+accessKey,
		"AWS_SECRET_ACCESS_KEY="+password,
		"AWS_EC2_METADATA_DISABLED=true")
	var err error
	s.store, err = openS3("http://"+server, l.warehouse)
	l.must(err)
	return s
}

// download copies the warehouse to a temporary folder, and returns that folder.
func (s *s3Lake) download() string {
	folder := s.TempDir()
	s.must(s.store.Walk(s.Context(), ".", func(file storage.Entry) {
		data, err := storage.ReadFile(s.Context(), s.store, file.Name)
		s.must(err)
		path := filepath.Join(folder, file.Name)
		s.must(os.MkdirAll(filepath.Dir(path), 0o777))
		s.must(os.WriteFile(path, data, 0o666))
	}))
	return folder
}
