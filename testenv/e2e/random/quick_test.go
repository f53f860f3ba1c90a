//go:build !soak

package random

const defaultSeeds = 4
