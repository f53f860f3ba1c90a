// Package shop tests the main job on the reference workload: one node keeps an
// index equal to a join of seven tables.
package shop
