package tick

import "time"

// Next is the time from now to the clock's next multiple of period.
func Next(period time.Duration) time.Duration {
	return period - time.Duration(time.Now().UnixNano())%period
}
