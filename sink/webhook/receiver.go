package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

// longestRetryAfter bounds the pause that a receiver may ask for.
const longestRetryAfter = time.Minute

// receiver is a URL that takes POSTs of JSON, signed as Standard Webhooks says.
type receiver struct {
	url string
	// name is the scheme and host alone, since a path or a query may be a secret.
	name string
	// keys each give a request one signature.
	keys [][]byte
	// nonstandard is set for a secret that is no base64.
	nonstandard bool
	client      *http.Client
}

// newReceiver reads a secret as the Standard Webhooks libraries do: as base64, with
// or without "whsec_". One without it also signs as it stands, which is how their
// raw mode reads it. Without a secret, requests are not signed.
func newReceiver(address, secret string) (*receiver, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("the receiver's url is not of the form https://host/path")
	}
	r := &receiver{url: address, name: u.Scheme + "://" + u.Host, client: &http.Client{
		Transport:     sink.NewTransport(&tls.Config{MinVersion: tls.VersionTLS12}),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if secret == "" {
		return r, nil
	}
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	switch {
	case err == nil && len(key) > 0:
		r.keys = append(r.keys, key)
	case prefixed:
		return nil, errors.New("a secret that starts with whsec_ must go on in base64")
	default:
		r.nonstandard = true
	}
	if !prefixed {
		r.keys = append(r.keys, []byte(secret))
	}
	return r, nil
}

// CheckSecret refuses a secret with which the Standard Webhooks libraries verify nothing.
func (r *receiver) CheckSecret() error {
	if !r.nonstandard {
		return nil
	}
	return &model.Problem{
		Code:    "webhook_secret",
		Message: "the secret for " + r.name + " is not base64, so the Standard Webhooks libraries cannot verify its requests",
		Fix:     `Replace it with the output of: echo whsec_$(printf %s "$SECRET" | openssl base64 -A). That is the same key, so the signatures stay the same.`,
	}
}

// Close frees idle connections.
func (r *receiver) Close() { r.client.CloseIdleConnections() }

// undelivered is a POST that was not answered with 2xx. It holds nothing of the
// reply's body, which may quote documents.
type undelivered struct {
	message string
	// status is 0 where no answer came.
	status     int
	retryAfter time.Duration
	// strained is set if a smaller request might have fared better.
	strained bool
}

func (u *undelivered) Error() string { return u.message }

// answered reports whether err is a receiver's answer of that status.
func answered(err error, status int) bool {
	failure, ok := errors.AsType[*undelivered](err)
	return ok && failure.status == status
}

// post makes one attempt. A repeat must have the same id, and nothing else may.
func (r *receiver) post(ctx context.Context, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, sink.RequestTimeout+time.Duration(len(body)>>20)*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "waldex")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", now)
	if len(r.keys) > 0 {
		request.Header.Set("Webhook-Signature", r.signature(id, now, body))
	}

	response, err := r.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok { // which repeats the URL
		return &undelivered{
			message:  fmt.Sprintf("no answer from the receiver at %s: %s", r.name, sink.Printable(failure.Err.Error())),
			strained: sink.Connected(err),
		}
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection serves again

	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	message := fmt.Sprintf("the receiver at %s answered %d %s", r.name, status, http.StatusText(status))
	switch {
	case status/100 == 3:
		message += ", and waldex follows no redirect"
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		message += ", as when its secret or its clock differs from this machine's"
	}
	return &undelivered{message: message, status: status, retryAfter: sink.RetryAfter(response.Header, longestRetryAfter), strained: status == http.StatusTooManyRequests || sink.TimedOut(status)}
}

func (r *receiver) signature(id, timestamp string, body []byte) string {
	var signatures []string
	for _, key := range r.keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	return strings.Join(signatures, " ")
}
