#!/usr/bin/env bash
# Writes the release files to dist/. The same commit and Go version give the same bytes.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
architectures=(amd64 arm64)

commit=$(git describe --always --abbrev=40 --dirty --exclude='*')
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH CGO_ENABLED=0 LC_ALL=C

rm -rf dist
stage=$PWD/dist/stage
trap 'rm -rf "$stage"' EXIT

for arch in "${architectures[@]}"; do
	GOOS=linux GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.linkedCommit=$commit" -o "$stage/$arch/waldex" ./cmd/waldex
done
waldex=$stage/$(go env GOHOSTARCH)/waldex
version=$("$waldex" version | cut -d' ' -f2)

# The tree is laid out as /usr/local is. nfpm.yaml picks the packages' files from it.
tree=$stage/tree
put() { install -D -m 0644 "$1" "$tree/$2"; }
sed 's|=/usr/bin/waldex|=/usr/local/bin/waldex|' packaging/waldex.service | put /dev/stdin lib/systemd/system/waldex.service
put packaging/waldex.sysusers lib/sysusers.d/waldex.conf
install -D -m 0644 -t "$tree/share/waldex" packaging/{waldex.yaml,waldex.env,alerts.yml,dashboard.json}
# Laid out as in the repository, so that the manual's links hold.
git ls-files README.md CHANGELOG.md docs examples packaging/{alerts.yml,dashboard.json} | while read -r file; do
	put "$file" "share/doc/waldex/$file"
done
"$waldex" completion bash | put /dev/stdin share/bash-completion/completions/waldex
"$waldex" completion zsh | put /dev/stdin share/zsh/site-functions/_waldex
"$waldex" completion fish | put /dev/stdin share/fish/vendor_completions.d/waldex.fish
mkdir -p "$tree/share/man/man1"
go test -trimpath ./cmd/waldex -run '^TestManPages$' -man "$tree/share/man/man1"
gzip -9n "$tree"/share/man/man1/*.1
find "$tree" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +

for arch in "${architectures[@]}"; do
	install -D "$stage/$arch/waldex" "$tree/bin/waldex"
	name=waldex_${version}_linux_$arch
	tar -C "$stage" --transform "s|^tree|$name|" --sort=name --owner=root:0 --group=root:0 --mtime="@$SOURCE_DATE_EPOCH" \
		-czf "dist/$name.tar.gz" tree
	for format in deb rpm; do
		VERSION=$version ARCH=$arch go run "$nfpm" package --config packaging/nfpm.yaml --packager "$format" --target dist
	done
done
(cd dist && sha256sum waldex* >SHA256SUMS)
