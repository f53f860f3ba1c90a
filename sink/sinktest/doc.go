// Package sinktest has the suite that every [sink.Target] passes, and the documents and
// proxy rules that the targets' own tests share.
package sinktest
