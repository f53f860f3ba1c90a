//go:build soak

package preview

import "testing"

func TestManyRandomConditionsEqualPostgres(t *testing.T) { checkConditions(t, *conditionSeed+1, 30) }
