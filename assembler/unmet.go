package assembler

import (
	"fmt"
	"strings"

	"waldex/internal/model"
)

// whyFiltered gives ErrFiltered with the condition that a root row fails, and the values in that.
func (b *builder) whyFiltered(root model.Row) error {
	const longestValue = 80
	sc := b.enter(b.root, root)
	condition, names, err := b.root.where.Unmet(sc)
	if err != nil {
		return err
	}
	parts := []string{condition + " is not true"}
	for _, name := range names {
		// A value with a flaw played no part, or the row would be a reject.
		if text, err := sc.value(b.root.names[name]); err == nil && len(text) > longestValue {
			parts = append(parts, name+" is "+strings.ToValidUTF8(string(text[:longestValue]), "")+"…")
		} else if err == nil {
			parts = append(parts, name+" is "+string(text))
		}
	}
	return fmt.Errorf("%w: %s", ErrFiltered, strings.Join(parts, "; "))
}
