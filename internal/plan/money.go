package plan

import "strings"

// Literal turns the text of a value in a document into one that waldex's sessions read
// as that value. They differ only for money, which those sessions take to have two decimals.
func (t *Type) Literal(text string) string {
	if t.ExtraDecimals == 0 {
		return text
	}
	var sign string
	if strings.HasPrefix(text, "-") {
		sign = "-"
	}
	digits := "00" + strings.NewReplacer("-", "", "$", "", ",", "", ".", "").Replace(text)
	return sign + digits[:len(digits)-2] + "." + digits[len(digits)-2:]
}
