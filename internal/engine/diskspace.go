package engine

// DiskSpace returns the size of the data directory's file system and how much of it
// is free, or zeros if it cannot tell.
func (e *Engine) DiskSpace() (totalBytes, freeBytes int64) {
	usage, err := e.cfg.FS.GetDiskUsage(e.cfg.Dir)
	if err != nil {
		return 0, 0
	}
	return int64(usage.TotalBytes), int64(usage.AvailBytes)
}
