// Package debezium turns the configs of Debezium's Postgres connector, and of the
// OpenSearch or Elasticsearch sinks behind it, into a draft config.
//
// It sends a description of each table's records through the transforms of the
// source and of each sink, and makes an index of what comes out. Every setting
// that nothing has read by the end is reported, by name and never by value.
//
// It fails closed. Where the pipeline may hide a column or a row in a way that
// it cannot follow, the field is left out or the index is commented out.
package debezium
