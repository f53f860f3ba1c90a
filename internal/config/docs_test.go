package config

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Every block of the docs that opens with ```yaml is a config, or part of one. Other
// YAML opens with a second word, as in ```yaml prometheus. A block is completed so:
//
//   - One whose first key is an index's and not the file's goes under an index.
//   - What a file, an index or a server requires and the block leaves out is added,
//     and so are the sources and targets that it names.
//   - Variables and password files get a value that suits their key.
var yamlBlock = regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")

const referencePage = "../../docs/config.md"

// blocks gives a page's examples, whose errors name the page's own lines.
func blocks(t *testing.T, page string) (configs []*Config) {
	content := must[[]byte](t)(os.ReadFile(page))
	for _, at := range yamlBlock.FindAllSubmatchIndex(content, -1) {
		above := strings.Repeat("\n", strings.Count(string(content[:at[2]]), "\n"))
		root := must[*value](t)(parseYAML(page, append([]byte(above), content[at[2]:at[3]]...)))
		if root.kind != mapping {
			t.Fatalf("%s:%d: the block is no mapping", page, root.line)
		}
		file := fileKeys()
		_, ofFile := file.fixed[root.entries[0].key]
		if _, ofIndex := file.fixed["indexes"].each.fixed[root.entries[0].key]; ofIndex && !ofFile {
			root = holding("indexes", holding("example", root))
		}
		configs = append(configs, &Config{File: page, root: root})
	}
	return configs
}

func holding(key string, v *value) *value {
	return &value{kind: mapping, entries: []entry{{key: key, value: v}}}
}

// section finds or adds a mapping.
func (v *value) section(key string) *value {
	found := v.orElse(key, &value{kind: mapping})
	if found.kind == null {
		found.kind = mapping
	}
	return found
}

func (v *value) orElse(key string, fallback *value) *value {
	if i := slices.IndexFunc(v.entries, func(e entry) bool { return e.key == key }); i >= 0 {
		return v.entries[i].value
	}
	v.entries = append(v.entries, entry{key: key, value: fallback})
	return fallback
}

func (v *value) has(key string) bool {
	return slices.ContainsFunc(v.entries, func(e entry) bool { return e.key == key })
}

func scalar(content string) *value { return &value{kind: text, text: content} }

func complete(c *Config, passwordFile string) {
	root := c.root
	root.section("source").orElse("url", scalar("host=source"))
	top := "elasticsearch"
	if !root.has(top) {
		top = "opensearch"
		root.section(top).orElse("url", scalar("http://search"))
	}
	if indexes := root.section("indexes"); len(indexes.entries) == 0 {
		indexes.section("example")
	}
	for _, index := range root.section("indexes").entries {
		index.value.orElse("table", scalar("example"))
		if !index.value.has("query") {
			index.value.orElse("columns", scalar("all"))
		}
	}
	visitKeys(c.top(), fileKeys(), func(_ *keys, f field) {
		for _, item := range f.items() {
			v := item.value
			switch parts := variable.FindStringSubmatch(v.text); {
			case strings.HasSuffix(f.name, "_file"):
				v.text = passwordFile
			case parts != nil && parts[2] == "":
				v.text = sampleValue(f, parts[1])
			case f.name == "source" && v.kind == text && v.text != "source":
				root.section("sources").section(v.text).orElse("url", scalar("host="+v.text))
			case f.name == "to" && v.text != top:
				root.section("targets").orElse(v.text, holding("opensearch", holding("url", scalar("http://search"))))
			}
		}
	})
}

func sampleValue(f field, variable string) string {
	switch {
	case strings.HasPrefix(f.path, "source") && strings.HasSuffix(f.name, "url"):
		return "host=" + variable
	case f.name == "url":
		return "http://search"
	case f.name == "cloud_id":
		return "shop:ZXhhbXBsZSRhJGI="
	case f.name == "api_key":
		return "id:key"
	case f.name == "secret":
		return "whsec_" + strings.Repeat("c2VjcmV0", 4)
	}
	return "example"
}

func TestExamplesInTheDocsAreValid(t *testing.T) {
	passwordFile := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(passwordFile, []byte("example"), 0o600); err != nil {
		t.Fatal(err)
	}
	pages := slices.Concat(must[[]string](t)(filepath.Glob("../../*.md")), must[[]string](t)(filepath.Glob("../../docs/*.md")))
	if !slices.Contains(pages, referencePage) {
		t.Fatalf("found only %v", pages)
	}
	for _, page := range pages {
		for _, c := range blocks(t, page) {
			top := c.top()
			top.checkKeys(fileKeys())
			err := top.err
			if err == nil {
				complete(c, passwordFile)
				_, err = c.meaning()
			}
			if err != nil {
				t.Errorf("%v\nIf the block is no waldex config, open it with a second word, as in ```yaml prometheus.", err)
			}
		}
	}
}

func TestEveryKeyHasAnExampleInTheReference(t *testing.T) {
	file := fileKeys()
	type use struct {
		section *keys
		key     string
	}
	shown := map[use]bool{}
	for _, c := range blocks(t, referencePage) {
		visitKeys(c.top(), file, func(section *keys, f field) { shown[use{section, f.name}] = true })
	}
	checked := map[*keys]bool{nil: true}
	var check func(path string, section *keys)
	check = func(path string, section *keys) {
		if checked[section] {
			return
		}
		checked[section] = true
		check(path+"NAME.", section.each)
		for _, key := range slices.Sorted(maps.Keys(section.fixed)) {
			if !shown[use{section, key}] {
				t.Errorf("docs/config.md has no example of %s%s", path, key)
			}
			check(path+key+".", section.fixed[key])
		}
	}
	check("", file)
}
