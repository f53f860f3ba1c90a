// Package search is the target for OpenSearch and Elasticsearch: generations and their aliases,
// mappings, bulk writes, reading back and the purge of tombstones.
//
// Beyond what [sink] asks of every target, only an index with a generation's stamp is
// changed or deleted. Writes go through an alias that is named after the stamp, so they
// cannot reach another cluster's index of the same name.
package search
