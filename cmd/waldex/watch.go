package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"waldex/internal/api"
	"waldex/internal/model"
)

const watchInterval = time.Second

// What a terminal takes to redraw in place.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l"
	leaveScreen = "\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
)

// watchStatus shows the status each second until ctx ends. A node that is away
// is shown as that, since it is what one watches for.
func (o *options) watchStatus(ctx context.Context, client *api.Client) error {
	inPlace := isTerminal(os.Stdout) && !o.json && os.Getenv("TERM") != "dumb"
	if inPlace {
		fmt.Print(enterScreen)
		defer fmt.Print(leaveScreen)
	}
	var earlier model.Status
	var earlierAt time.Time
	for ctx.Err() == nil {
		status, err := fetchStatus(ctx, client)
		var frame bytes.Buffer
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && o.json:
			fmt.Fprint(os.Stderr, indented("", err.Error()))
		case err != nil:
			frame.WriteString(wrapped("", err.Error()))
		case o.json:
			if err := json.NewEncoder(&frame).Encode(status); err != nil {
				return err
			}
		default:
			screen{w: &frame, colour: wantsColour(), rates: &rates{earlier, time.Since(earlierAt)}}.print(status)
		}
		earlier, earlierAt = status, time.Now()
		switch {
		case inPlace:
			redraw(frame.String())
		case o.json:
			fmt.Print(frame.String())
		default:
			fmt.Println(frame.String())
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
	return nil
}

func redraw(frame string) {
	lines := strings.Split(strings.TrimSuffix(frame, "\n"), "\n")
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && height > 1 && len(lines) > height {
		lines = append(lines[:height-1], fmt.Sprintf("(%d more lines in `waldex status`)", len(lines)-height+1))
	}
	fmt.Print(home + strings.Join(lines, clearLine+"\n") + clearBelow)
}

// rates compares a status with the one before it.
type rates struct {
	earlier model.Status
	elapsed time.Duration
}

func (r *rates) ofSource(now model.SourceStatus) string {
	for _, was := range r.earlier.Sources {
		if was.Name == now.Name && was.StoredLSN <= now.StoredLSN {
			return formatBytes(float64(now.StoredLSN-was.StoredLSN) / r.elapsed.Seconds())
		}
	}
	return "-"
}

func (r *rates) ofGeneration(now model.GenerationStatus) string {
	for _, index := range r.earlier.Indexes {
		for _, was := range index.Generations {
			if was.Name == now.Name && was.Target == now.Target && was.Written <= now.Written {
				return formatCount(int64(float64(now.Written-was.Written)/r.elapsed.Seconds() + 0.5))
			}
		}
	}
	return "-"
}
