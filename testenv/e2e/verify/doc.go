// Package verify tests `waldex verify` and `waldex explain` on real servers:
// planted drift is counted and repaired, and writes raise no false alarm.
package verify
