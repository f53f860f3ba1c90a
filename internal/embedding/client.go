package embedding

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"waldex/internal/model"
	"waldex/sink"
)

const (
	// MaxTexts is the most in one call. OpenAI takes 2,048, but a local model would be long at them.
	MaxTexts = 128
	// callTimeout allows for a model on a CPU, with other calls before this one.
	callTimeout = 2 * time.Minute
	// defaultPause follows a 429 that names none, and longestPause bounds one that does.
	defaultPause, longestPause = time.Second, time.Hour
	// numberBytes is more than any server spends on one number, indented.
	numberBytes = 64
	// usualNumberBytes is about what most spend.
	usualNumberBytes = 14
)

// Client talks to one embedder. It is safe for concurrent use.
type Client struct {
	endpoint, key string
	http          *http.Client
	gate          gate
	// fixed has the models whose server takes no dimensions.
	fixed sync.Map
	// limits has a textLimit for each model whose server has refused a call for its size.
	limits sync.Map
}

// New opens no connection. A rate of zero is no limit.
func New(address, key string, requestsPerMinute int) (*Client, error) {
	base, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("its url cannot be read")
	}
	c := &Client{endpoint: base.JoinPath("embeddings").String(), key: key, gate: gate{changed: make(chan struct{})}}
	// A redirect would take the texts to a host that the file does not name.
	c.http = &http.Client{Transport: sink.NewTransport(nil), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if requestsPerMinute > 0 {
		c.gate.interval = time.Minute / time.Duration(requestsPerMinute)
	}
	return c, nil
}

// Close ends idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// ErrThrottled is a 429. The client makes no call until the pause is over.
var ErrThrottled = errors.New("it answers 429 Too Many Requests")

// doubt is a failure that one of the texts may have caused.
type doubt struct {
	what string
	// said are the server's own words, which may quote a text.
	said string
	// rejected is set where the server blames the request, and not itself.
	rejected bool
}

func (d *doubt) Error() string { return d.what }

func (d *doubt) inFull() string { return strings.TrimSuffix(d.what+": "+d.said, ": ") }

var (
	aboutDimensions  = regexp.MustCompile(`(?i)dimensions|matryoshka`)
	aboutRequestSize = regexp.MustCompile(`(?i)request too large`)
	aboutLength      = regexp.MustCompile(`(?i)too (long|large|many tokens)|context (length|size|window)|(maximum|less than).* tokens`)
)

// answer is a vector, or what is wrong with the one that came.
type answer struct {
	values []byte
	flaw   *doubt
}

// call makes one request, for which the gate has been entered. If fixed, it names no dimensions.
func (c *Client) call(ctx context.Context, space model.VectorSpace, texts []string, fixed bool) (_ []answer, err error) {
	var pause time.Duration
	defer func() { c.gate.leave(pause) }()
	asked := struct {
		Model      string   `json:"model"`
		Input      []string `json:"input"`
		Dimensions int      `json:"dimensions,omitempty"`
	}{space.Model, texts, space.Dimensions}
	if fixed {
		asked.Dimensions = 0
	}
	reply, body, err := c.post(ctx, asked, len(texts)*space.Dimensions)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, &doubt{what: "it ends the connection: " + err.Error()}
	} else if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("it answers %d %s", reply.status, http.StatusText(reply.status))
	if reply.status != http.StatusOK {
		pause = reply.retryAfter
	}
	switch reply.status {
	case http.StatusOK:
		return parse(body, len(texts), space.Dimensions)
	case http.StatusTooManyRequests:
		// No pause helps a call that has more tokens than the account may use in a minute.
		if pause = cmp.Or(pause, defaultPause); len(texts) > 1 && aboutRequestSize.MatchString(body) {
			return nil, &doubt{what: what, rejected: true}
		}
		return nil, fmt.Errorf("%w, so calls pause for %v", ErrThrottled, pause.Round(time.Millisecond))
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return nil, &doubt{what: what, said: c.words(body), rejected: true}
	case http.StatusInternalServerError:
		// This is llama.cpp's answer to a text that is too long.
		said := c.words(body)
		return nil, &doubt{what: what, said: said, rejected: aboutLength.MatchString(said)}
	case http.StatusBadGateway:
		return nil, &doubt{what: what}
	case http.StatusUnauthorized:
		return nil, errors.New(what + ", so its api_key is missing or wrong")
	case http.StatusForbidden:
		return nil, &doubt{what: what + ", so its api_key lacks access or a firewall objects"}
	case http.StatusNotFound:
		return nil, errors.New(what + ", so the url or the model's name is wrong")
	}
	return nil, errors.New(what)
}

type head struct {
	status     int
	retryAfter time.Duration
}

// post reads a reply that should have so many numbers.
func (c *Client) post(ctx context.Context, asked any, numbers int) (_ head, _ string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer func() {
		if located, is := errors.AsType[*url.Error](err); is { // The url may hold a secret.
			err = located.Err
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
			err = fmt.Errorf("it gave no answer in %v", callTimeout)
		}
	}()
	body, _ := json.Marshal(asked) // It has only strings and numbers.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint, bytes.NewReader(body))
	if err != nil {
		return head{}, "", err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return head{}, "", err
	}
	defer response.Body.Close()
	var reply strings.Builder
	reply.Grow(numbers * usualNumberBytes)
	_, err = io.Copy(&reply, io.LimitReader(response.Body, int64(numbers*numberBytes+1<<20)))
	return head{response.StatusCode, sink.RetryAfter(response.Header, longestPause)}, reply.String(), err
}

// words finds the message in an error's body.
func (c *Client) words(body string) string {
	said := body
	for _, found := range gjson.GetMany(body, "message", "error", "error.message") {
		if found.Type == gjson.String {
			said = found.Str
		}
	}
	if c.key != "" {
		said = strings.ReplaceAll(said, c.key, "[api_key]")
	}
	return strings.TrimSpace(sink.Printable(said))
}

// parse puts each vector in the place that its index names. It reads with gjson, since
// a server in Python writes NaN, which is no JSON, and the other vectors are paid for.
func parse(body string, texts, dimensions int) ([]answer, error) {
	answers, items := make([]answer, texts), gjson.Get(body, "data").Array()
	if len(items) != texts {
		return nil, &doubt{what: fmt.Sprintf("its reply has %d vectors for %d texts", len(items), texts)}
	}
	// Some servers leave out an index of zero, or all of them.
	indexed := false
	for _, item := range items {
		indexed = indexed || item.Get("index").Exists()
	}
	for place, item := range items {
		if indexed {
			place = int(item.Get("index").Int())
		}
		if place < 0 || place >= texts || answers[place].values != nil || answers[place].flaw != nil {
			return nil, &doubt{what: "its reply does not give each text's index once"}
		}
		answers[place] = parseVector(item.Get("embedding"), dimensions)
	}
	return answers, nil
}

func parseVector(list gjson.Result, dimensions int) answer {
	values, squares := make([]byte, 0, 4*dimensions), float32(0)
	for _, item := range list.ForEach {
		number := float32(item.Num)
		if item.Type != gjson.Number {
			number = float32(math.NaN())
		}
		values, squares = binary.LittleEndian.AppendUint32(values, math.Float32bits(number)), squares+number*number
	}
	switch length := float64(squares); {
	case !list.IsArray():
		return answer{flaw: &doubt{what: "its reply has no list of numbers"}}
	case math.IsNaN(length) || math.IsInf(length, 0):
		return answer{flaw: &doubt{what: "its vector has a value that is no finite number"}}
	case len(values) != 4*dimensions:
		return answer{flaw: &doubt{what: fmt.Sprintf("its vector has %d dimensions, and the definition says %d", len(values)/4, dimensions)}}
	case length == 0:
		return answer{flaw: &doubt{what: "its vector is all zeros, which has no cosine"}}
	}
	return answer{values: values}
}
