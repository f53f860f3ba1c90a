package embedding

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

var space = model.VectorSpace{Model: "small", Dimensions: 2}

type call = *testenv.EmbeddingCall

func failing(status int, body string, when func(call) bool) testenv.EmbedderRule {
	return func(w http.ResponseWriter, c call) bool {
		fails := when(c)
		if fails {
			http.Error(w, body, status)
		}
		return fails
	}
}

func always(call) bool { return true }

func hasBad(c call) bool { return slices.Contains(c.Input, "bad") }

// quotingDimensions refuses the text "bad" in words of its own, and has a longer vector unless it is asked for fewer.
func quotingDimensions(w http.ResponseWriter, c call) bool {
	c.Dimensions = cmp.Or(c.Dimensions, 3)
	return failing(422, `{"detail": [{"input": "Dimensions: 3 by 4 cm"}]}`, hasBad)(w, c)
}

// garbling replaces the vector of the text "bad".
func garbling(with string) testenv.EmbedderRule {
	return func(w http.ResponseWriter, c call) bool {
		alone := string((&testenv.EmbeddingCall{Model: c.Model, Input: []string{"bad"}, Dimensions: 2}).Reply())
		_, _ = w.Write(bytes.Replace(c.Reply(), []byte(alone[strings.LastIndex(alone, "["):len(alone)-len("}]}")]), []byte(with), 1))
		return true
	}
}

func replying(change func(call) []byte) testenv.EmbedderRule {
	return func(w http.ResponseWriter, c call) bool {
		_, _ = w.Write(change(c))
		return true
	}
}

func TestOnlySoundVectorsAreTakenAndOnlyGuiltyTextsRefused(t *testing.T) {
	texts := []string{"one", "two", "bad", "four", "five"}
	for name, c := range map[string]struct {
		rule             testenv.EmbedderRule
		refusal, failure string
	}{
		"out of order":     {},
		"few texts a call": {rule: failing(413, "batch size", func(c call) bool { return len(c.Input) > 2 })},
		"too long":         {rule: failing(400, `{"error": {"message": "over the context length, secret"}}`, hasBad), refusal: "context length, [api_key]"},
		"too long, as 500": {rule: failing(500, "input is too large to process", hasBad), refusal: "too large"},
		"quotes the text":  {rule: quotingDimensions, refusal: "Dimensions"},
		"over a minute's tokens": {rule: func(w http.ResponseWriter, c call) bool {
			w.Header().Set("Retry-After", "0.001")
			return failing(429, "Request too large for small on tokens per min", func(c call) bool { return len(c.Input) > 2 })(w, c)
		}},
		"a firewall's": {rule: failing(403, "", hasBad), refusal: "403"},
		"a gateway's":  {rule: failing(502, "", hasBad), refusal: "502"},
		"cuts the connection": {rule: func(_ http.ResponseWriter, c call) bool {
			if hasBad(c) {
				panic(http.ErrAbortHandler)
			}
			return false
		}, refusal: "EOF"},
		"no access":         {rule: failing(403, "secret is wrong", always), failure: "api_key"},
		"no reason given":   {rule: failing(422, "", hasBad), refusal: "422"},
		"breaks the server": {rule: failing(500, "oops", hasBad), refusal: "500"},
		"NaN":               {rule: garbling("[1,NaN]"), refusal: "no finite number"},
		"null":              {rule: garbling("[1,null]"), refusal: "no finite number"},
		"too large":         {rule: garbling("[1,1e39]"), refusal: "no finite number"},
		"zeros":             {rule: garbling("[0,0]"), refusal: "zeros"},
		"short":             {rule: garbling("[1]"), refusal: "1 dimensions"},
		"unknown model":     {rule: failing(400, "no such model", always), failure: "no such model"},
		"wrong key":         {rule: failing(401, "secret is wrong", always), failure: "api_key"},
		"outage":            {rule: failing(500, "", always), failure: "500"},
		"other dimensions":  {rule: replying(func(c call) []byte { c.Dimensions = 3; return c.Reply() }), failure: "has 3 dimensions"},
		"one too many":      {rule: replying(func(c call) []byte { c.Input = append(c.Input, "more"); return c.Reply() }), failure: "vectors for"},
		"no such index":     {rule: replying(func(c call) []byte { return bytes.Replace(c.Reply(), []byte(`x":0`), []byte(`x":9`), 1) }), failure: "index"},
		"takes no dimensions": {rule: failing(400, "This model does not support specifying dimensions.", func(c call) (given bool) {
			given, c.Dimensions = c.Dimensions != 0, 2
			return given
		})},
	} {
		t.Run(name, func(t *testing.T) {
			server := testenv.NewEmbedder(t)
			server.Follow(c.rule)
			client, err := New(server.URL, "secret", 0)
			testenv.Must(t, err)
			answers, err := client.Embed(t.Context(), Request{Space: space, Texts: texts, Suspect: true})
			if (err != nil) != (c.failure != "") || !strings.Contains(fmt.Sprint(err), c.failure) || strings.Contains(fmt.Sprint(err), "secret") {
				t.Fatalf("the error is %v, want %q", err, c.failure)
			}
			for i, text := range texts {
				want, _ := binary.Append(nil, binary.LittleEndian, testenv.VectorOf(space.Model, text, 2))
				refused := text == "bad" && c.refusal != ""
				if refused || c.failure != "" {
					want = nil
				}
				if got := answers[i]; !bytes.Equal(got.Values, want) || (got.Refusal != "") != refused || refused && !strings.Contains(got.Refusal, c.refusal) {
					t.Errorf("%s has %v, want %v", text, got, want)
				}
			}
		})
	}
}

func TestCallsKeepToTheLimitsOfTheAPI(t *testing.T) {
	server := testenv.NewEmbedder(t)
	server.Follow(func(_ http.ResponseWriter, c call) bool {
		if size := len(strings.Join(c.Input, "")); len(c.Input) > MaxTexts || size > model.MaxTextBytes {
			t.Errorf("a call has %d texts of %d bytes", len(c.Input), size)
		}
		return false
	})
	client, err := New(server.URL, "", 0)
	testenv.Must(t, err)
	texts := append(slices.Repeat([]string{"short"}, 300), slices.Repeat([]string{strings.Repeat("x", 90_000)}, 3)...)
	if _, err := client.Embed(t.Context(), Request{Space: space, Texts: texts}); err != nil || len(server.Paid()) != len(texts) {
		t.Errorf("not all were sent once: %v", err)
	}
}

func TestRetryAfterPausesEveryCall(t *testing.T) {
	for _, header := range []string{"1800", time.Now().Add(30 * time.Minute).UTC().Format(http.TimeFormat)} {
		server := testenv.NewEmbedder(t)
		server.Follow(func(w http.ResponseWriter, _ call) bool {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
		client, err := New(server.URL, "", 0)
		testenv.Must(t, err)
		err = client.Check(t.Context(), space)
		if pause := time.Until(client.gate.next); !errors.Is(err, ErrThrottled) || pause < 20*time.Minute || pause > 30*time.Minute {
			t.Errorf("Retry-After: %s gives %v, and a pause of %v", header, err, pause)
		}
	}
}

func TestTheGateKeepsToARateAndPutsLiveCallsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := New("http://127.0.0.1", "", 60)
		testenv.Must(t, err)
		g, began := &client.gate, time.Now()
		testenv.Must(t, g.enter(t.Context(), false))
		g.leave(10 * time.Second)
		var calls sync.WaitGroup
		order := make(chan string, 8)
		for _, kind := range "bbLLLLLL" {
			calls.Go(func() {
				if g.enter(context.Background(), kind == 'L') == nil {
					order <- fmt.Sprintf("%c%.0f ", kind, time.Since(began).Seconds())
				}
			})
		}
		calls.Wait()
		got := ""
		for range cap(order) {
			got += <-order
		}
		if want := "L10 L11 L12 L13 b14 L15 L16 b17 "; got != want {
			t.Errorf("the calls start as %s, want %s", got, want)
		}
	})
}
