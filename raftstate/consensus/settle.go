package consensus

// Settle returns when all that has been proposed is applied here, or the Term is over.
func (t *Term) Settle() {
	t.mu.Lock()
	waiting := t.waiting
	t.mu.Unlock()
	if len(waiting) == 0 {
		return
	}
	select {
	case <-waiting[len(waiting)-1].applied:
	case <-t.ctx.Done():
	}
}
