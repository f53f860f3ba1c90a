package metrics

import (
	"slices"

	"waldex/internal/model"
)

// worstOfEach gives one status for each source of the file, with the worst figures of
// its tenants' databases. A series for each of those would come and go with the tenants.
func worstOfEach(sources []model.SourceStatus) (worst []model.SourceStatus) {
	for _, source := range sources {
		source.Name = model.FileSource(source.Name)
		i := slices.IndexFunc(worst, func(s model.SourceStatus) bool { return s.Name == source.Name })
		if i < 0 {
			worst = append(worst, source)
			continue
		}
		w := &worst[i]
		w.LagSeconds, w.RetainedBytes = max(w.LagSeconds, source.LagSeconds), max(w.RetainedBytes, source.RetainedBytes)
		if w.RoomBytes == nil || source.RoomBytes != nil && *source.RoomBytes < *w.RoomBytes {
			w.RoomBytes = source.RoomBytes
		}
	}
	return worst
}
