//go:build soak

package simulation

func init() { *seedCount = 2000 }
