//go:build soak

package random

const defaultSeeds = 300
