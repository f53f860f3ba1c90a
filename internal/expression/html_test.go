package expression

import "testing"

func TestStripHTML(t *testing.T) {
	for source, want := range map[string]string{
		"<p>One</p><P>T<b>w</b>o<br/>three</p>":                       "One\nTwo\nthree",
		" a \n\t b <!-- c --> &lt;d&gt; &amp;amp; &eacute;&#x1F600; ": "a b <d> &amp; é😀",
		`a<script>if (x < 1) "</p>"</script><style>p {}</style>b`:     "ab",
		"<template><p>a</p></template><noscript><i>b</i></noscript>":  "b",
		`<td>1</td><td>2</td><a href="x>y" title=z>3</a>`:             "1\n2\n3",
		"1 < 2 > 0 <b": "1 < 2 > 0",
		"a<script>b":   "a",
		"a<script/>b":  "ab",
		"<svg><title/></svg><p>a</p><script>b</script>":         "a",
		"<template><template>a</template>b</template>c":         "c",
		"<template><script>'</template>'</script>a</template>b": "b",
	} {
		if got := stripHTML(source); got != want {
			t.Errorf("%q gives %q, want %q", source, got, want)
		}
	}
}
