package testenv

// KillAllBut ends every process that this package started except two servers, and starts those if they have ended.
// A program can then go on after a part of it has failed.
func KillAllBut(pg *Postgres, search *OpenSearchServer) error {
	for p := range running.Range {
		if p != pg.proc && p != search.proc {
			p.(*process).kill()
		}
	}
	if !pg.proc.alive() {
		if err := pg.Start(); err != nil {
			return err
		}
	}
	if !search.proc.alive() {
		return search.Start()
	}
	return nil
}
