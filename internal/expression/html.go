package expression

import (
	"strings"

	"golang.org/x/net/html"
)

// blockTags are the elements that a browser sets apart from the text around them.
var blockTags = func() map[string]bool {
	tags := map[string]bool{}
	for tag := range strings.FieldsSeq(`address article aside blockquote body br button caption center dd details dialog div dl dt
		fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol option p pre section
		summary table td textarea th title tr ul`) {
		tags[tag] = true
	}
	return tags
}()

// stripHTML gives the text that a reader sees, with a line for each block and one space for
// each run of white space. It builds no tree, so it takes linear time whatever the nesting.
func stripHTML(source string) string {
	var (
		text []byte
		// gap is written once more text follows it.
		gap byte
		// unseen counts the open elements whose contents are passed over.
		unseen int
	)
	for tokens := html.NewTokenizer(strings.NewReader(source)); ; {
		switch kind := tokens.Next(); kind {
		case html.ErrorToken:
			return string(text)
		case html.TextToken:
			if unseen == 0 {
				text, gap = appendCollapsed(text, gap, tokens.Text())
			}
		case html.StartTagToken, html.EndTagToken, html.SelfClosingTagToken:
			name, _ := tokens.TagName()
			tag := string(name)
			switch hides := tag == "script" || tag == "style" || tag == "template"; {
			case hides && kind == html.StartTagToken:
				unseen++
			case hides && kind == html.EndTagToken:
				unseen = max(unseen-1, 0)
			case blockTags[tag] && unseen == 0:
				gap = '\n'
			}
			// The tokenizer would take the markup in noscript or iframe, and all after <title/>, for text.
			if kind == html.SelfClosingTagToken || tag != "script" && tag != "style" && !blockTags[tag] {
				tokens.NextIsNotRawText()
			}
		case html.CommentToken, html.DoctypeToken:
		}
	}
}

func appendCollapsed(text []byte, gap byte, more []byte) (_ []byte, nextGap byte) {
	for _, b := range more {
		space := strings.IndexByte(" \t\n\f\r", b) >= 0
		switch {
		case space && gap == 0:
			gap = ' '
		case space:
		case gap != 0 && len(text) > 0:
			text, gap = append(text, gap, b), 0
		default:
			text, gap = append(text, b), 0
		}
	}
	return text, gap
}
