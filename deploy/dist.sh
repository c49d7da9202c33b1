#!/usr/bin/env bash
# Builds the archives of a release: dist.sh VERSION FOLDER OS/ARCH...
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 out=$2
export CGO_ENABLED=0
mkdir -p "$out"
rm -f "$out"/merger_*.tar.gz
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# notices prints the licences of all modules that are linked into the binary.
notices() {
  { go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/merger | sort -u; echo "Go $(go env GOROOT)"; } |
    while read -r module folder; do
      for file in "$folder"/{LICEN[CS]E,COPYING,NOTICE,[Ll]icense}*; do
        if [[ -f $file ]]; then printf '\n==== %s: %s\n\n' "$module" "${file##*/}" && cat "$file"; fi
      done
    done
}

for platform in "${@:3}"; do
  export GOOS=${platform%/*} GOARCH=${platform#*/}
  name=merger_${version}_${GOOS}_$GOARCH
  go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/$name/merger" ./cmd/merger
  notices >"$stage/$name/NOTICES"
  cp -R LICENSE README.md ARCHITECTURE.md docs examples deploy "$stage/$name"
  rm "$stage/$name/deploy/dist.sh"
  tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
done
cd "$out"
if command -v sha256sum >/dev/null; then sha256sum merger_*.tar.gz; else shasum -a 256 merger_*.tar.gz; fi >SHA256SUMS
