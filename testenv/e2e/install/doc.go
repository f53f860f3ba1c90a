// Package install tests each way to install waldex, from a clone of the last commit.
// The tests are part of `make soak`. They need root and dpkg, and install into overlays
// in a mount namespace, so the machine's own files do not change.
package install
