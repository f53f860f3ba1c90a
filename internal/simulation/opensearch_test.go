package simulation

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"waldex/sink"
	"waldex/sink/search"
)

// engine is a model of the part of OpenSearch's API that waldex uses. Being below the real
// client, it puts write epochs, retries and the moving of aliases to the test as well.
type engine struct {
	witness
	indexes map[string]*index
	// template has the settings that each index starts with.
	template object
	// made counts indexes, histories and restarts, to give each a name.
	made int
}

// witness is told what the engine does.
type witness interface {
	tracef(who, format string, args ...any)
	failf(format string, args ...any)
	// changing is called before any request changes an index, and wrote after one has changed a document.
	changing(*index)
	wrote(*index, operation, *request)
	// aliased is told of an alias that was added, and whether it was to be taken from an index that lacked it.
	aliased(x *index, alias string, misplaced bool, r *request)
	shutOut()
}

func newEngine(w witness) *engine { return &engine{witness: w, indexes: map[string]*index{}} }

func newTarget(through http.RoundTripper) (sink.Target, error) {
	return search.New(search.Config{URLs: []string{"http://opensearch.invalid"}, Transport: through})
}

type index struct {
	name     string
	aliases  map[string]object
	mappings object
	// settings are by their names without "index.".
	settings map[string]string
	shards   []*shard
}

type request struct {
	method string
	path   []string
	query  url.Values
	body   []byte
	// from and note are for the transcript.
	from, note string
	sent       time.Time
	stalled    bool
}

func readRequest(sent *http.Request) (r *request, err error) {
	r = &request{method: sent.Method, path: strings.Split(sent.URL.Path[1:], "/"), query: sent.URL.Query(), sent: time.Now()}
	if sent.Body != nil {
		defer sent.Body.Close()
		r.body, err = io.ReadAll(sent.Body)
	}
	return r, err
}

// route is the request's line, with INDEX in place of any names.
func (r *request) route() string {
	parts := slices.Clone(r.path)
	for i, part := range parts {
		if part != "" && part[0] != '_' && (i == 0 || i == 2) {
			parts[i] = "INDEX"
		}
	}
	return r.method + " /" + strings.Join(parts, "/")
}

func (r *request) changes() bool {
	return r.method == http.MethodPut || slices.Contains([]string{"DELETE /INDEX", "POST /_aliases", "POST /INDEX/_bulk"}, r.route())
}

func (r *request) decode(into any) {
	if err := json.Unmarshal(r.body, into); err != nil {
		panic(fmt.Sprintf("%s: %v", r.route(), err))
	}
}

type reply struct {
	status int
	body   string
}

func ok(body any) reply { return reply{http.StatusOK, encode(body)} }

var acknowledged = ok(object{"acknowledged": true})

func exception(kind string) object { return object{"type": kind, "reason": kind} }

func refuse(status int, kind string) reply {
	return reply{status, encode(object{"error": exception(kind)})}
}

var noSuchIndex = refuse(http.StatusNotFound, "index_not_found_exception")

// accept takes a request in. A bulk request's aliases are looked up now, and it is carried out later.
func (e *engine) accept(r *request) (carryOut func() reply) {
	if r.route() == "POST /INDEX/_bulk" {
		return e.acceptBulk(r)
	}
	answer := e.serve(r)
	if r.changes() && r.route() != "POST /_aliases" {
		e.tracef(r.from, "%s /%s: %d%s", r.method, strings.Join(r.path, "/"), answer.status, r.note)
	}
	return func() reply { return answer }
}

func (e *engine) serve(r *request) reply {
	switch r.route() {
	case "GET /":
		return ok(object{"cluster_uuid": "model", "version": object{"distribution": "opensearch", "number": "3.0.0"}})
	case "POST /_index_template/_simulate", "POST /_index_template/_simulate_index/INDEX", "GET /_template",
		"GET /_cluster/health/INDEX", "POST /_search/scroll", "DELETE /_search/scroll":
		return ok(object{}) // It has no templates or replicas, and a search has one page.
	case "PUT /INDEX":
		return e.create(r)
	case "POST /_aliases":
		return e.changeAliases(r)
	}
	found := e.resolve(r.path[0])
	if found == nil && !r.query.Has("ignore_unavailable") {
		return noSuchIndex
	}
	each := func(describe func(*index) any) object {
		described := object{}
		for _, x := range found {
			described[x.name] = describe(x)
		}
		return described
	}
	switch r.route() {
	case "GET /INDEX", "GET /INDEX/_mapping":
		return ok(each(func(x *index) any {
			return object{"aliases": x.aliases, "mappings": x.mappings, "settings": object{"index": x.settings}}
		}))
	case "GET /INDEX/_recovery":
		return ok(each((*index).recoveries))
	case "GET /INDEX/_stats/INDEX":
		return ok(object{"indices": each((*index).statistics)})
	case "DELETE /INDEX", "PUT /INDEX/_settings", "PUT /INDEX/_mapping":
		for _, x := range found {
			e.change(x, r)
		}
		return acknowledged
	case "POST /INDEX/_refresh":
		for _, x := range found {
			x.refresh()
		}
		return ok(object{"_shards": allShards})
	case "POST /INDEX/_mget":
		return found[0].get(r)
	case "POST /INDEX/_search", "POST /INDEX/_count":
		return e.search(r)
	}
	e.failf("the model of OpenSearch lacks %s; add it to opensearch_test.go", r.route())
	return refuse(http.StatusNotImplemented, "not_modelled")
}

// resolve finds the indexes for a list of names, aliases and patterns.
func (e *engine) resolve(names string) (found []*index) {
	for _, name := range slices.Sorted(maps.Keys(e.indexes)) {
		x := e.indexes[name]
		for pattern := range strings.SplitSeq(names, ",") {
			matches := func(name string) bool {
				matched, _ := path.Match(pattern, name)
				return matched
			}
			if matches(name) || slices.ContainsFunc(slices.Collect(maps.Keys(x.aliases)), matches) {
				found = append(found, x)
				break
			}
		}
	}
	return found
}

func (e *engine) name() string {
	e.made++
	return strconv.Itoa(e.made)
}

func (e *engine) add(name string, shards int) *index {
	x := &index{name: name, aliases: map[string]object{}, mappings: object{}, settings: map[string]string{"uuid": e.name()}}
	for range shards {
		x.shards = append(x.shards, newShard(e.name()))
	}
	e.indexes[name] = x
	return x
}

func (e *engine) create(r *request) reply {
	if e.resolve(r.path[0]) != nil {
		return refuse(http.StatusBadRequest, "resource_already_exists_exception")
	}
	var given struct {
		Settings, Mappings object
		Aliases            map[string]object
	}
	r.decode(&given)
	shards, _ := strconv.Atoi(fmt.Sprint(given.Settings["index.number_of_shards"]))
	x := e.add(r.path[0], max(shards, 1))
	x.set(e.template)
	x.set(given.Settings)
	maps.Copy(x.mappings, given.Mappings)
	maps.Copy(x.aliases, given.Aliases)
	return acknowledged
}

func (x *index) set(settings object) {
	for name, value := range settings {
		if name = strings.TrimPrefix(name, "index."); value == nil {
			delete(x.settings, name)
		} else {
			x.settings[name] = fmt.Sprint(value)
		}
	}
}

func (e *engine) change(x *index, r *request) {
	e.changing(x)
	if r.method == http.MethodDelete {
		delete(e.indexes, x.name)
		return
	}
	var given object
	r.decode(&given)
	if r.path[1] == "_settings" {
		x.set(given)
		return
	}
	had, _ := x.mappings["properties"].(object)
	if properties, has := given["properties"].(object); has && had != nil {
		maps.Copy(had, properties)
		delete(given, "properties")
	}
	maps.Copy(x.mappings, given)
}

// changeAliases takes all of its actions, or none.
func (e *engine) changeAliases(r *request) reply {
	var given struct{ Actions []map[string]object }
	r.decode(&given)
	var effects []func()
	var told []string
	lacked := map[string]bool{}
	answer := acknowledged
	for _, action := range given.Actions {
		for verb, options := range action {
			name, _ := options["index"].(string)
			alias, _ := options["alias"].(string)
			told = append(told, verb+" "+alias+" on "+name)
			x := e.indexes[name]
			switch {
			case x == nil:
				answer = noSuchIndex
			case verb == "remove_index":
				effects = append(effects, func() { e.changing(x); delete(e.indexes, name) })
			case verb == "add":
				delete(options, "index")
				delete(options, "alias")
				effects = append(effects, func() { e.changing(x); x.aliases[alias] = options; e.aliased(x, alias, lacked[alias], r) })
			case x.aliases[alias] != nil:
				effects = append(effects, func() { e.changing(x); delete(x.aliases, alias) })
			case options["must_exist"] == true:
				answer = refuse(http.StatusNotFound, "aliases_not_found_exception")
			default:
				lacked[alias] = true
			}
		}
	}
	if answer == acknowledged && effects == nil {
		answer = refuse(http.StatusNotFound, "aliases_not_found_exception")
	}
	e.tracef(r.from, "%s: %d%s", strings.Join(told, ", "), answer.status, r.note)
	for i := 0; i < len(effects) && answer == acknowledged; i++ {
		effects[i]()
	}
	return answer
}
