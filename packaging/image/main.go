// Image builds waldex and writes it as an OCI archive, with no daemon and no base image.
// The same commit and Go version give the same bytes. Run it at the top of a clone:
//
//	go run ./packaging/image -arch amd64 -o waldex-image.tar
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"waldex/internal/node"
)

var supported = []string{"amd64", "arm64"}

func main() {
	architectures := flag.String("arch", strings.Join(supported, ","), "the architectures, with commas between")
	output := flag.String("o", "dist/waldex-image.tar", "the archive to write")
	flag.Parse()
	if err := run(strings.Split(*architectures, ","), *output); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(architectures []string, output string) error {
	for _, arch := range architectures {
		if !slices.Contains(supported, arch) {
			return fmt.Errorf("-arch takes %s, not %q", strings.Join(supported, " and "), arch)
		}
	}
	source, err := checkedOut()
	if err != nil {
		return err
	}
	programs := map[string][]byte{}
	for _, arch := range architectures {
		programs[arch], err = compile(arch, source.commit)
		if err != nil {
			return err
		}
	}
	archive, err := source.archive(programs)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}
	return os.WriteFile(output, archive, 0o644)
}

// release is what an image says of its source.
type release struct {
	version, commit string
	// time is the commit's. It stands for every time in the image.
	time time.Time
}

func checkedOut() (release, error) {
	commit, err := git("describe", "--always", "--abbrev=40", "--dirty", "--exclude=*")
	if err != nil {
		return release{}, err
	}
	committed, err := git("log", "-1", "--format=%ct")
	if err != nil {
		return release{}, err
	}
	seconds, err := strconv.ParseInt(committed, 10, 64)
	return release{version: node.Version, commit: commit, time: time.Unix(seconds, 0).UTC()}, err
}

func git(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w; the image is built in a clone, since it names its commit", args[0], err)
	}
	return strings.TrimSpace(string(output)), nil
}

// compile builds as dist.sh does.
func compile(arch, commit string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "waldex-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "waldex")
	build := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.linkedCommit="+commit, "-o", path, "waldex/cmd/waldex")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch), os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("build for %s: %w", arch, err)
	}
	return os.ReadFile(path)
}
