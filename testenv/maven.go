package testenv

import (
	"archive/zip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const mavenVersion = "3.9"

// InstallZip unpacks the zip that Maven knows as GROUP:ARTIFACT:VERSION into the cache, unless it
// is there already, and returns the directory. Several processes may call it at once.
func InstallZip(coordinate string) (string, error) {
	dir, err := cached(strings.ReplaceAll(coordinate, ":", "-"), maven, func(mvn, dir string) error {
		download, err := TempDir("maven")
		if err != nil {
			return err
		}
		defer os.RemoveAll(download)
		cmd := exec.Command(mvn, "--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy",
			"-Dartifact="+coordinate+":zip", "-DoutputDirectory="+download, "-Dmdep.stripVersion=true")
		cmd.Dir, cmd.Env = download, append(os.Environ(), "MAVEN_OPTS=-XX:TieredStopAtLevel=1 "+os.Getenv("MAVEN_OPTS"))
		if java := filepath.Join(filepath.Dir(mvn), "..", "lib", "jvm"); exists(filepath.Join(java, "bin", "java")) {
			cmd.Env = append(cmd.Env, "JAVA_HOME="+java) // conda-forge's
		}
		if err := runToEnd(cmd); err != nil {
			return err
		}
		archive, err := zip.OpenReader(filepath.Join(download, strings.Split(coordinate, ":")[1]+".zip"))
		if err != nil {
			return err
		}
		defer archive.Close()
		return os.CopyFS(dir, archive)
	})
	if err != nil {
		return "", fmt.Errorf("install %s with Maven: %w", coordinate, err)
	}
	return dir, nil
}

// maven prefers the machine's own, whose settings may name a mirror.
func maven() (string, error) {
	if path, err := exec.LookPath("mvn"); err == nil {
		return path, nil
	}
	prefix, err := Install("maven", mavenVersion, "openjdk=21")
	return filepath.Join(prefix, "bin", "mvn"), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
