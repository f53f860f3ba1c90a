package plan

import "waldex/internal/model"

// SourceSubject starts a message about a source.
func SourceSubject(name string) string {
	source, database := model.FileSource(name), model.DatabaseOf(name)
	switch {
	case database != "" && source == model.DefaultSource:
		return "database " + Show(database)
	case database != "":
		return "database " + Show(database) + " of source " + source
	case source == model.DefaultSource:
		return "Postgres"
	}
	return "source " + source
}
