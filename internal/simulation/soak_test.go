//go:build soak

package simulation

func init() { *seedCount = 1000 }
