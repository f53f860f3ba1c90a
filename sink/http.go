package sink

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// RequestTimeout is how long a small request may take.
const RequestTimeout = 30 * time.Second

// NewTransport speaks HTTP/1.1 alone: on the one connection of HTTP/2, a small
// request would queue behind the bytes of large ones.
func NewTransport(secure *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:       secure,
		TLSHandshakeTimeout:   10 * time.Second,
		ExpectContinueTimeout: time.Second,
		MaxIdleConnsPerHost:   32,
		IdleConnTimeout:       50 * time.Second, // load balancers commonly close at 60
		DisableCompression:    true,
	}
}

// Connected reports whether a request that got no reply may have reached a server.
func Connected(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return !ok || op.Op != "dial"
}

// TimedOut reports whether a status says that a server or a proxy gave up waiting.
func TimedOut(status int) bool {
	return status == http.StatusGatewayTimeout || status == http.StatusRequestTimeout
}

// RetryAfter gives the pause that a reply asks for, in seconds or by a date, up to longest.
func RetryAfter(header http.Header, longest time.Duration) time.Duration {
	text := header.Get("Retry-After")
	seconds, err := strconv.ParseFloat(text, 64)
	if date, notDate := http.ParseTime(text); notDate == nil {
		seconds = time.Until(date).Seconds()
	} else if err != nil || math.IsNaN(seconds) {
		return 0
	}
	return time.Duration(max(0, min(seconds, longest.Seconds())) * float64(time.Second))
}

// Printable makes a server's text short, and safe for a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.500s", text))
}

// AppendString adds UTF-8 text as a JSON string.
func AppendString(body []byte, text string) []byte {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(text) // a string always encodes
		return append(body, quoted...)
	}
	return append(append(append(body, '"'), text...), '"')
}
