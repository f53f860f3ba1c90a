// Package cluster tests three waldex processes under writes, while they are
// killed, frozen, wiped, damaged and starved of disk.
package cluster
