package node

import (
	"slices"

	"waldex/internal/config"
	"waldex/internal/ingest"
	"waldex/internal/leader"
	"waldex/internal/verifier"
)

// setup is all that one reading of the file gives, and that a reload replaces.
type setup struct {
	file      *config.Config
	self      config.Node
	cluster   config.Cluster
	sources   Sources
	targets   Targets
	embedders Embedders
	// settings has what the file says of each server, as it was expanded then.
	settings map[server]any
	leading  leader.Config
	closers  []func()
}

// server is a source, a target or an embedder.
type server struct{ kind, name string }

const (
	sourceKind   = "source"
	targetKind   = "target"
	embedderKind = "embedder"
)

// newSetup connects to nothing. Its errors are mistakes in the file.
func (n *Node) newSetup(file *config.Config) (*setup, error) {
	s := &setup{file: file, settings: map[server]any{}}
	s.leading = leader.Config{Store: n.store, ClusterStatus: n.status, Reread: file.WatchDefinitions(), Meters: n.meters, Logger: n.logger}
	for _, step := range []func() error{func() error { return s.readMember(n.flags) }, s.openSources, s.openTargets, s.openEmbedders, s.openNotifier} {
		if err := step(); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

func (s *setup) readMember(flags config.Node) (err error) {
	if s.self, err = s.file.Node(flags); err != nil {
		return err
	}
	if s.cluster, err = s.file.Cluster(); err != nil {
		return err
	}
	s.leading.Definitions, err = s.file.MemberDefinitions()
	return err
}

func (s *setup) openSources() (err error) {
	if s.sources, err = NewSources(s.file); err != nil {
		return err
	}
	s.closers = append(s.closers, s.sources.Close)
	s.leading.Sources, s.leading.SQL = map[string]leader.Source{}, verifier.Postgres(s.sources)
	for name, source := range s.sources {
		s.leading.Sources[name] = ingest.Postgres{Source: source}
	}
	configs, err := s.file.Sources()
	for _, c := range configs {
		s.settings[server{sourceKind, c.Name}] = c
	}
	return err
}

func (s *setup) openTargets() (err error) {
	if s.targets, err = NewTargets(s.file); err != nil {
		return err
	}
	s.closers = append(s.closers, s.targets.Close)
	s.leading.Targets = s.targets
	configs, err := s.file.Targets()
	for _, c := range configs {
		s.settings[server{targetKind, c.Name}] = c
	}
	return err
}

func (s *setup) openEmbedders() (err error) {
	if s.embedders, err = NewEmbedders(s.file); err != nil {
		return err
	}
	s.closers = append(s.closers, s.embedders.Close)
	s.leading.Embedders = s.embedders
	configs, err := s.file.Embedders()
	for _, c := range configs {
		s.settings[server{embedderKind, c.Name}] = c
	}
	return err
}

func (s *setup) openNotifier() error {
	notifier, err := NewNotifier(s.file)
	if notifier != nil {
		s.leading.Notifier = notifier
	}
	return err
}

func (s *setup) close() {
	for _, undo := range slices.Backward(s.closers) {
		undo()
	}
}
