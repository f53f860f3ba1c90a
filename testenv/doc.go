// Package testenv runs real Postgres, OpenSearch, Elasticsearch and waldex processes on Linux, for tests, the demo and
// benchmarks.
//
// Servers come from conda-forge or through Maven, are installed once into a cache, and listen on loopback. Under root
// they run as nobody. The kernel ends every process started here when its owner dies, however it dies.
//
// Functions that take a [T] fail the test on an error and clean up when it ends; a package that uses them calls
// [Main] from its TestMain. The others return errors, and a program that uses them defers [Shutdown].
//
// The environment chooses what runs:
//
//	WALDEX_TEST_POSTGRES_VERSION       14 to 18; default 18
//	WALDEX_TEST_ENGINE                 opensearch, the default, or elasticsearch. Tests write their configs for
//	                                   OpenSearch, and a [Node] gets them through [ForEngine]
//	WALDEX_TEST_OPENSEARCH_VERSION     2.19.1 or 3.5.0; default 3.5.0
//	WALDEX_TEST_ELASTICSEARCH_VERSION  8.19.0 or 9.1.0; default 9.1.0
//	WALDEX_TEST_HELM_VERSION           3.19.0 or 4.2.0; default 4.2.0
//	WALDEX_TEST_OPENSEARCH             the URL of a running OpenSearch, to use as the shared one
//	WALDEX_TEST_ELASTICSEARCH          the same for Elasticsearch
//	WALDEX_TEST_BINARY                 a waldex binary, to use in place of a build of ./cmd/waldex
//	WALDEX_TEST_CACHE                  where servers are installed; default waldex-testenv in the user's cache
//	                                   directory, or in /var/cache under root
package testenv
