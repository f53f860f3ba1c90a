package embedding

import (
	"context"
	"errors"
	"slices"
	"time"

	"waldex/internal/model"
)

const (
	// Probe is the one text that is sent besides the documents', to see whether a server takes any.
	Probe = "waldex"
	// confirmations is how often a text must fail while the probe passes, where the server has not blamed the request.
	confirmations = 4
	// limitLasts is how long a server's limit on texts is believed, since it was only inferred.
	limitLasts = 10 * time.Minute
)

type textLimit struct {
	texts int
	until time.Time
}

// Request is some texts for one model.
type Request struct {
	Space model.VectorSpace
	Texts []string
	// Live requests go before the others.
	Live bool
	// Suspect has a failure of the server's own looked into, as one of the texts may cause it.
	Suspect bool
	// Started, if set, is called as each call goes out.
	Started func()
}

// Embed gives an answer for each text, in as many calls as that takes. With an error
// it gives those that it has, which are paid for.
func (c *Client) Embed(ctx context.Context, r Request) ([]model.Vector, error) {
	j := &job{Client: c, Request: r, ctx: ctx, answers: make([]model.Vector, len(r.Texts))}
	for from := 0; from < len(r.Texts); {
		to, size := from+1, len(r.Texts[from])
		for limit := j.limit(); to < len(r.Texts) && to-from < limit && size+len(r.Texts[to]) <= model.MaxTextBytes; to++ {
			size += len(r.Texts[to])
		}
		if _, err := j.bisect(from, to); err != nil {
			return j.answers, err
		}
		from = to
	}
	return j.answers, j.judge()
}

// Check tries a model with the Probe.
func (c *Client) Check(ctx context.Context, space model.VectorSpace) error {
	return (&job{Client: c, Request: Request{Space: space, Live: true}, ctx: ctx}).probe()
}

// job is one Embed.
type job struct {
	*Client
	Request
	ctx     context.Context
	answers []model.Vector
	// suspects have failed by themselves, and works is set once the server has taken a text.
	suspects []suspect
	works    bool
}

type suspect struct {
	place int
	*doubt
}

func (j *job) limit() int {
	if known, has := j.limits.Load(j.Space); has && time.Now().Before(known.(textLimit).until) {
		return known.(textLimit).texts
	}
	return MaxTexts
}

// ask tries without the dimensions if the server seems to object to them. Its words may only
// quote a text, so that is kept to once it has given a vector of the right length.
func (j *job) ask(texts []string) ([]answer, error) {
	_, fixed := j.fixed.Load(j.Space)
	answers, err := j.callInTurn(texts, fixed)
	if d, is := errors.AsType[*doubt](err); fixed || !is || !d.rejected || !aboutDimensions.MatchString(d.said) {
		return answers, err
	}
	answers, err = j.callInTurn(texts, true)
	if slices.ContainsFunc(answers, func(a answer) bool { return a.flaw == nil }) {
		j.fixed.Store(j.Space, true)
	}
	return answers, err
}

func (j *job) callInTurn(texts []string, fixed bool) ([]answer, error) {
	if err := j.gate.enter(j.ctx, j.Live); err != nil {
		return nil, err
	}
	if j.Started != nil {
		j.Started()
	}
	return j.call(j.ctx, j.Space, texts, fixed)
}

// askOne gives a flawed vector as an error.
func (j *job) askOne(text string) ([]byte, error) {
	answers, err := j.ask([]string{text})
	if err != nil {
		return nil, err
	} else if answers[0].flaw != nil {
		return nil, answers[0].flaw
	}
	return answers[0].values, nil
}

// probe's error has the server's words, which can quote no document.
func (j *job) probe() error {
	_, err := j.askOne(Probe)
	if d, is := errors.AsType[*doubt](err); is {
		return errors.New(d.inFull())
	}
	j.works = j.works || err == nil
	return err
}

// bisect asks for some texts, and for each half if the server refuses them together.
func (j *job) bisect(from, to int) (takenWhole bool, err error) {
	answers, err := j.ask(j.Texts[from:to])
	d, doubted := errors.AsType[*doubt](err)
	switch {
	case err == nil:
		return true, j.take(from, answers)
	case !doubted || !d.rejected && !j.Suspect:
		return false, err
	case to-from == 1:
		// Where all fail, the cause is more likely the model's name than each of the texts.
		if j.suspects = append(j.suspects, suspect{from, d}); len(j.suspects) > 1 && !j.works {
			return false, j.judge()
		}
		return false, nil
	}
	middle := (from + to + 1) / 2
	first, err := j.bisect(from, middle)
	if err != nil {
		return false, err
	}
	second, err := j.bisect(middle, to)
	if first && second && d.rejected {
		j.limits.Store(j.Space, textLimit{middle - from, time.Now().Add(limitLasts)})
	}
	return false, err
}

func (j *job) take(from int, answers []answer) (err error) {
	for i, a := range answers {
		switch {
		case a.flaw == nil:
			j.answers[from+i].Values, j.works = a.values, true
		case j.Suspect:
			j.suspects = append(j.suspects, suspect{from + i, a.flaw})
		default:
			err = a.flaw
		}
	}
	return err
}

// judge refuses the suspects that are to blame.
func (j *job) judge() error {
	for _, s := range j.suspects {
		tries := confirmations
		switch {
		case s.rejected && aboutLength.MatchString(s.said):
			tries = 0
		case s.rejected:
			tries = 1
		}
		answer := model.Vector{Refusal: "the embedder refuses its text; " + s.inFull()}
		for ; tries > 0 && answer.Values == nil; tries-- {
			if !s.rejected || !j.works {
				if err := j.probe(); err != nil {
					return err
				}
			}
			values, err := j.askOne(j.Texts[s.place])
			if d, doubted := errors.AsType[*doubt](err); err == nil {
				answer = model.Vector{Values: values}
			} else if !doubted || d.rejected != s.rejected {
				return err
			}
		}
		j.answers[s.place] = answer
	}
	j.suspects = nil
	return nil
}
