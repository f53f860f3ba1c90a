// Package databases tests indexes whose tenants each have a database, from the outside.
package databases
