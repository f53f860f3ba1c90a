// Package schemas tests indexes that have a schema for each tenant.
package schemas
