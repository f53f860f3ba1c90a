package packaging

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"waldex/testenv"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	unspelt   = regexp.MustCompile(`[^\pL\pN _-]`)
	// Both capture a path and an anchor, of which a link may lack one. Neither matches a URL.
	pageLink = regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	mention  = regexp.MustCompile(`\b(docs/[\w-]+\.md)#?([\w-]*)`)
)

// anchors gives the names that GitHub makes of a page's headings.
func anchors(page string) (names []string) {
	for _, found := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(unspelt.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return names
}

// Messages, the chart and tests name pages of the manual too, by their path from the root.
func TestEveryLinkToTheManualLeadsSomewhere(t *testing.T) {
	follow := func(from, path, anchor string) {
		if _, err := os.Stat(path); err != nil {
			t.Errorf("%s: %v", from, err)
		} else if anchor != "" && !slices.Contains(anchors(read(t, path)), anchor) {
			t.Errorf("%s: %s has no heading for #%s", from, path, anchor)
		}
	}
	testenv.Must(t, filepath.WalkDir("..", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "testdata"}, entry.Name()):
			return fs.SkipDir
		case filepath.Ext(file) == ".md":
			for _, link := range pageLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, file), ""), -1) {
				if link[1] == "" {
					follow(file, file, link[2])
				} else {
					follow(file, filepath.Join(filepath.Dir(file), link[1]), link[2])
				}
			}
		case slices.Contains([]string{".go", ".yaml", ".yml"}, filepath.Ext(file)):
			for _, link := range mention.FindAllStringSubmatch(read(t, file), -1) {
				follow(file, filepath.Join("..", link[1]), link[2])
			}
		}
		return nil
	}))
}
