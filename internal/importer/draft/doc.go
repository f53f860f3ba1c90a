// Package draft writes configs for people to read and edit: a model of the file
// in which any part may be commented out with a reason, and the YAML for it.
//
// FromTables draws one from foreign keys. The packages pgsync and debezium fill
// one from other tools' files. Nothing here does I/O, and no password may enter a
// Config: addresses go through PostgresAddress or SearchAddress first.
package draft
