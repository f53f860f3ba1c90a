package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	_ "crypto/sha256" // The digest package links no hash itself.
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

var schema = specs.Versioned{SchemaVersion: 2}

// file is an entry of a tar archive. A directory's name ends in a slash.
type file struct {
	name    string
	mode    int64
	owner   int
	content []byte
}

// layout gathers the files of an OCI image layout.
type layout struct{ files []file }

func (l *layout) add(mediaType string, blob []byte) oci.Descriptor {
	sum := digest.FromBytes(blob)
	l.files = append(l.files, file{name: path.Join(oci.ImageBlobsDir, sum.Algorithm().String(), sum.Encoded()), mode: 0o644, content: blob})
	return oci.Descriptor{MediaType: mediaType, Digest: sum, Size: int64(len(blob))}
}

func encode(document any) []byte {
	text, _ := json.Marshal(document) // The specification's types are plain data.
	return text
}

// archive has one tag, the version, for an index of one image for each architecture's program.
func (r release) archive(programs map[string][]byte) ([]byte, error) {
	l := &layout{files: []file{{name: "blobs/", mode: 0o755}, {name: "blobs/sha256/", mode: 0o755}}}
	var images []oci.Descriptor
	for _, arch := range slices.Sorted(maps.Keys(programs)) {
		image, err := r.addImage(l, oci.Platform{OS: "linux", Architecture: arch}, programs[arch])
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	tagged := l.add(oci.MediaTypeImageIndex, encode(oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex, Manifests: images}))
	tagged.Annotations = map[string]string{oci.AnnotationRefName: r.version}
	tags := oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{tagged}}
	return r.pack(append(l.files,
		file{name: oci.ImageIndexFile, mode: 0o644, content: encode(tags)},
		file{name: oci.ImageLayoutFile, mode: 0o644, content: encode(oci.ImageLayout{Version: oci.ImageLayoutVersion})},
	))
}

func (r release) addImage(l *layout, platform oci.Platform, program []byte) (oci.Descriptor, error) {
	layer, err := r.pack(rootFiles(program))
	if err != nil {
		return oci.Descriptor{}, err
	}
	var compressed bytes.Buffer
	zipper := gzip.NewWriter(&compressed)
	_, err = zipper.Write(layer)
	if err = errors.Join(err, zipper.Close()); err != nil {
		return oci.Descriptor{}, err
	}
	config := oci.Image{
		Created: &r.time, Platform: platform, Config: r.settings(),
		RootFS: oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}},
	}
	image := l.add(oci.MediaTypeImageManifest, encode(oci.Manifest{
		Versioned: schema, MediaType: oci.MediaTypeImageManifest,
		Config: l.add(oci.MediaTypeImageConfig, encode(config)),
		Layers: []oci.Descriptor{l.add(oci.MediaTypeImageLayerGzip, compressed.Bytes())},
	}))
	image.Platform = &platform
	return image, nil
}

func (r release) pack(files []file) ([]byte, error) {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, f := range files {
		// The writer takes the entry's type from its name.
		header := &tar.Header{Name: f.name, Mode: f.mode, Uid: f.owner, Gid: f.owner, Size: int64(len(f.content)), ModTime: r.time}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return packed.Bytes(), err
}
