// Package tick makes periodic loops wake together. What an idle process costs is
// the number of times that it wakes, far more than what it then does.
package tick
