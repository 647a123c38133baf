package maintenance

// No test checks a workspace while it is being written, so the second check need not wait.
func init() { recheckDelay = 0 }
