package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"waldex/testenv"
)

func unpack(t *testing.T, archive []byte) map[string][]byte {
	files, reader := map[string][]byte{}, tar.NewReader(bytes.NewReader(archive))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Must(t, err)
		files[header.Name], err = io.ReadAll(reader)
		testenv.Must(t, err)
	}
}

func TestEachArchitectureGetsItsProgramUnderOneTag(t *testing.T) {
	source := release{version: "1.2.3", commit: "abc", time: time.Unix(1e9, 0).UTC()}
	programs := map[string][]byte{"amd64": []byte("for amd64"), "arm64": []byte("for arm64")}
	archive, err := source.archive(programs)
	testenv.Must(t, err)
	if again, _ := source.archive(programs); !bytes.Equal(again, archive) {
		t.Error("a second archive has other bytes")
	}
	files := unpack(t, archive)
	sum := func(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
	blob := func(descriptor gjson.Result) []byte {
		content := files["blobs/"+strings.Replace(descriptor.Get("digest").Str, ":", "/", 1)]
		if sum(content) != descriptor.Get("digest").Str || int64(len(content)) != descriptor.Get("size").Int() {
			t.Fatalf("no blob fits %s", descriptor)
		}
		return content
	}
	tag := gjson.GetBytes(files["index.json"], "manifests.0")
	images := gjson.GetBytes(blob(tag), "manifests").Array()
	if tag.Get(`annotations.org\.opencontainers\.image\.ref\.name`).Str != "1.2.3" || len(images) != 2 {
		t.Fatalf("the tag is %s, with the images %s", tag, images)
	}
	for _, image := range images {
		arch, manifest := image.Get("platform.architecture").Str, gjson.ParseBytes(blob(image))
		unzipped, err := gzip.NewReader(bytes.NewReader(blob(manifest.Get("layers.0"))))
		testenv.Must(t, err)
		layer, err := io.ReadAll(unzipped)
		testenv.Must(t, err)
		config, root := gjson.ParseBytes(blob(manifest.Get("config"))), unpack(t, layer)
		if config.Get("architecture").Str != arch || config.Get("rootfs.diff_ids.0").Str != sum(layer) || config.Get("config.User").Str != "65532:65532" {
			t.Errorf("%s has the config %s", arch, config)
		}
		if program := root[config.Get("config.Entrypoint.0").Str[1:]]; string(program) != "for "+arch {
			t.Errorf("%s starts %q", arch, program)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(root["etc/ssl/certs/ca-certificates.crt"]) {
			t.Errorf("%s trusts no CA", arch)
		}
	}
}

func TestWaldexHasNoneOfThisToolsLibraries(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "waldex/cmd/waldex").Output()
	testenv.Must(t, err)
	for _, library := range []string{"opencontainers", "x509roots"} {
		if bytes.Contains(packages, []byte(library)) {
			t.Errorf("waldex imports %s", library)
		}
	}
}
