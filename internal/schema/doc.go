// Package schema keeps the plans in the log true of the databases' catalogs, and the
// publications true of the plans. It also plans the definitions that an operator brings.
//
// It has no loop of its own. Package ingest calls [Planner.Review] every few seconds and
// before each load, and only on a server that continues the stored history.
package schema
