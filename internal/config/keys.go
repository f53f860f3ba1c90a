package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/plan"
)

// keys describes a mapping: either its fixed keys, or what each of the entries
// that the user names looks like. A nil *keys is a value with no fixed keys.
type keys struct {
	fixed map[string]*keys
	each  *keys
	// noun names one of each in an error's path.
	noun string
	// listed is set where the file has a list of such mappings.
	listed bool
}

func fixedKeys(plain string, nested map[string]*keys) *keys {
	k := &keys{fixed: map[string]*keys{}}
	for name := range strings.FieldsSeq(plain) {
		k.fixed[name] = nil
	}
	maps.Copy(k.fixed, nested)
	return k
}

func fileKeys() *keys {
	embeds, watches := &keys{noun: "embed"}, &keys{noun: "watch"}
	embeds.each = fixedKeys("table source columns join when recurse where computed exclude spread order_by limit as pluck flatten aggregate",
		map[string]*keys{"through": fixedKeys("table source join where order_by", nil), "embed": embeds})
	watches.each = fixedKeys("table source columns join when recurse",
		map[string]*keys{"through": fixedKeys("table source join", nil), "watch": watches})
	searches := fixedKeys("query min_hits", nil)
	searches.listed = true
	index := fixedKeys("table source columns id routing where computed exclude spread deletes purge_after settings mappings query refresh "+
		"urgent aliases to",
		map[string]*keys{
			"embed": embeds, "watch": watches, "validate": searches, "tenant": fixedKeys("column schema database alias field except", nil),
			"vectors": {each: fixedKeys("embedder model dimensions text", map[string]*keys{"chunk": fixedKeys("size overlap", nil)}), noun: "vector"},
			"verify":  fixedKeys("sample every sweep repair", nil),
		})
	const connection = "url username password password_file"
	tls := fixedKeys("ca cert key", nil)
	search := fixedKeys(connection, map[string]*keys{"aws": fixedKeys("region", nil), "tls": tls})
	elastic := fixedKeys(connection+" cloud_id api_key api_key_file", map[string]*keys{"tls": tls})
	webhook := fixedKeys("url secret", nil)
	source := fixedKeys("url slot publication replica_url", nil)
	return fixedKeys("", map[string]*keys{
		"source":        source,
		"sources":       {each: source, noun: "source"},
		"opensearch":    search,
		"elasticsearch": elastic,
		"targets":       {each: fixedKeys("", map[string]*keys{"opensearch": search, "elasticsearch": elastic, "webhook": webhook}), noun: "target"},
		"embedders":     {each: fixedKeys("url api_key api_key_file requests_per_minute", nil), noun: "embedder"},
		"notify":        webhook,
		"node":          fixedKeys("name data_dir http", nil),
		"cluster":       fixedKeys("members tls", nil),
		"indexes":       {each: index, noun: "index"},
	})
}

// Keys lists the file's keys as paths, with * for a name that the user gives. A key
// that nests in itself, such as embed, is followed once.
func Keys() []string { return fileKeys().paths("", nil) }

func (k *keys) paths(prefix string, above []*keys) (paths []string) {
	if k == nil || slices.Contains(above, k) {
		return nil
	}
	above = append(above, k)
	for _, name := range slices.Sorted(maps.Keys(k.fixed)) {
		paths = append(append(paths, prefix+name), k.fixed[name].paths(prefix+name+".", above)...)
	}
	return append(paths, k.each.paths(prefix+"*.", above)...)
}

func (f field) checkKeys(k *keys) {
	switch {
	case k == nil || f.name == "through" && f.value.kind != mapping:
	case f.name == "verify" && (f.is(literal) || f.is(text)):
	case k.listed && f.is(list):
		for _, item := range f.items() {
			item.checkKeys(&keys{fixed: k.fixed})
		}
	case k.each != nil:
		for _, child := range f.named(k.noun) {
			child.checkKeys(k.each)
		}
	default:
		for _, child := range f.entries() {
			inner, known := k.fixed[child.name]
			if !known {
				child.refuseOtherEngines(f.name)
				child.unknown(slices.Sorted(maps.Keys(k.fixed)))
			}
			child.checkKeys(inner)
		}
	}
}

func (f field) unknown(valid []string) {
	// In { }, what follows a comma in an unquoted password or secret is a key with no value.
	if f.value.kind == null && slices.Contains(valid, "url") {
		f.failf("unknown key with no value%s", plan.Suggest(f.name, valid))
	}
	f.failf("unknown key %s%s", showKey(f.name), plan.Suggest(f.name, valid))
}

var wordLike = regexp.MustCompile(`^[\pL\pN_.<-]+$`)

// showKey hides a key that is no word: a slip can make one of a URL or a password.
func showKey(key string) string {
	if len(key) <= 64 && wordLike.MatchString(key) {
		return key
	}
	return "(the one on this line)"
}
