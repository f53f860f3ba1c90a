package testenv

import (
	"encoding/json"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Embedder answers as OpenAI's embeddings API does, with no model: a vector is [VectorOf] its text.
// Its replies are in reverse order, which the API allows.
type Embedder struct {
	// URL is what a config's url takes.
	URL    string
	server *httptest.Server
	rule   atomic.Pointer[EmbedderRule]
	mutex  sync.Mutex
	texts  []string
}

// EmbeddingCall is one request.
type EmbeddingCall struct {
	Model      string
	Input      []string
	Dimensions int
	Request    *http.Request `json:"-"`
}

// EmbedderRule sees each call first, and reports whether it has dealt with it.
type EmbedderRule func(http.ResponseWriter, *EmbeddingCall) (answered bool)

// NewEmbedder starts one for a test.
func NewEmbedder(t T) *Embedder {
	e := StartEmbedder()
	t.Cleanup(e.Close)
	return e
}

// StartEmbedder listens on loopback until Close.
func StartEmbedder() *Embedder {
	e, routes := &Embedder{}, http.NewServeMux()
	routes.HandleFunc("POST /v1/embeddings", e.serve)
	e.server = httptest.NewServer(routes)
	e.URL = e.server.URL + "/v1"
	return e
}

// Close also ends the calls under way.
func (e *Embedder) Close() {
	e.server.CloseClientConnections()
	e.server.Close()
}

// Follow replaces the rule, which may be nil.
func (e *Embedder) Follow(rule EmbedderRule) { e.rule.Store(&rule) }

// Paid gives, sorted, the texts that have got a vector since it was last asked.
func (e *Embedder) Paid() (texts []string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	texts, e.texts = e.texts, nil
	slices.Sort(texts)
	return texts
}

func (e *Embedder) serve(w http.ResponseWriter, r *http.Request) {
	call, size := &EmbeddingCall{Request: r}, 0
	err := json.NewDecoder(r.Body).Decode(call)
	for _, text := range call.Input {
		size += len(text)
	}
	// These are OpenAI's limits, with a token to each byte.
	if err != nil || len(call.Input) == 0 || len(call.Input) > 2048 || size > 300_000 || slices.Contains(call.Input, "") {
		http.Error(w, `{"error": {"message": "'$.input' is invalid"}}`, http.StatusBadRequest)
		return
	}
	if rule := e.rule.Load(); rule != nil && *rule != nil && (*rule)(w, call) {
		return
	}
	e.mutex.Lock()
	e.texts = append(e.texts, call.Input...)
	e.mutex.Unlock()
	_, _ = w.Write(call.Reply())
}

// Reply is the body of the right answer.
func (c *EmbeddingCall) Reply() []byte {
	body := []byte(`{"object":"list","data":[`)
	for i, text := range slices.Backward(c.Input) {
		body = append(strconv.AppendInt(append(body, `{"index":`...), int64(i), 10), `,"embedding":[`...)
		for _, number := range VectorOf(c.Model, text, c.Dimensions) {
			body = append(strconv.AppendFloat(body, float64(number), 'f', -1, 32), ',')
		}
		body = append(body[:len(body)-1], "]},"...)
	}
	return append(body[:len(body)-1], "]}"...)
}

// VectorOf is the sum of a random one for each word, so texts with words in common are near each other.
func VectorOf(model, text string, dimensions int) []float32 {
	vector, squares := make([]float32, dimensions), 0.0
	for word := range strings.FieldsSeq(text) {
		hash := fnv.New64a()
		hash.Write([]byte(model + " " + word))
		random := rand.NewPCG(hash.Sum64(), 0)
		for i := range vector {
			vector[i] += float32(int32(random.Uint64()))
		}
	}
	for _, number := range vector {
		squares += float64(number) * float64(number)
	}
	for i := range vector {
		vector[i] /= float32(math.Sqrt(squares))
	}
	return vector
}
